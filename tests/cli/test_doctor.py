import socket


def examine(world, status=0, **environment):
    report = world.json("doctor", status=status, env=environment)
    assert all(bool(found["cure"]) == (found["state"] != "ok") for found in report["checks"])
    return {found["check"]: found for found in report["checks"]}


def test_a_new_home_is_examined_without_a_change(world):
    findings = examine(world)
    assert "clined auth anthropic" in findings["key"]["cure"]
    assert findings["units"]["state"] == "warning"
    assert not world.paths.home.exists()


def test_each_fault_is_named_with_its_cure(world):
    world.write_settings("clined.toml", "[hub]\nmax_spokes = 0")
    world.paths.log.parent.mkdir()
    world.paths.log.write_text("not a database, though long enough to be taken for one" * 20)
    with socket.create_server(("127.0.0.1", 0)) as rival:
        port = str(rival.getsockname()[1])
        findings = examine(world, 1, CLINE_HUB_PORT=port, ANTHROPIC_API_KEY=None)
    assert "max_spokes" in findings["settings"]["text"]
    assert f"port {port} is taken" in findings["port"]["text"]
    assert findings["key"]["state"] == findings["log"]["state"] == "problem"
    assert "clined restore" in findings["log"]["cure"]


def test_the_service_is_refused_for_another_data_folder(world):
    assert "clined hub start" in world.run("service", "install", status=2).stderr
