# Gives clined a task, and opens a pull request if the tests then pass.
#
# Copy this to .github/workflows/clined.yml and fit the policy and TEST_COMMAND to your project.
# Set the secret ANTHROPIC_API_KEY, and the variable CLINED_PACKAGE to what pip should install.
# Under Settings > Actions, allow GitHub Actions to create pull requests.
#
# Only a patch passes between the jobs. The agent's code runs in a sandbox in the first, with no
# secret in the second, and not at all in the third, the only one whose token can write.
name: clined

on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent should do
        required: true

permissions: {}

defaults:
  run:
    shell: bash

env:
  TASK: ${{ inputs.task }}
  TEST_COMMAND: make test

jobs:
  work:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.agent.outputs.changed }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Install your project's dependencies here too: the agent's commands have no network.
      - name: Install clined
        env:
          CLINED_PACKAGE: ${{ vars.CLINED_PACKAGE }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap ripgrep
          # Ubuntu 24.04 otherwise denies bubblewrap its user namespace.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "${CLINED_PACKAGE:?set the repository variable CLINED_PACKAGE}"

      - name: Run the agent
        id: agent
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CLINE_COMMAND_PERMISSIONS: >-
            {"allow": ["make test", "git status *", "git diff *", "git log *",
                       "cd *", "ls *", "cat *", "grep *", "head *", "tail *"]}
        run: |
          mkdir "$RUNNER_TEMP/result"
          # Only the JSON is printed, so no line of the agent's can pass for a workflow command.
          clined --json --yolo --sandbox --timeout 2700 --max-turns 200 --max-cost 10 \
            -- "$TASK" </dev/null | tee "$RUNNER_TEMP/run.jsonl" | sed 's/##\[/## [/g'
          result=$(tail -n 1 "$RUNNER_TEMP/run.jsonl")
          jq -r '.text[:60000], (.denials[] | "\nRefused: \(.reason)")' <<<"$result" \
            >"$RUNNER_TEMP/result/report.md"
          clined diff "$(jq -r .sessionId <<<"$result")" >"$RUNNER_TEMP/result/work.patch"
          if [ -s "$RUNNER_TEMP/result/work.patch" ]; then
            echo changed=true >>"$GITHUB_OUTPUT"
          fi

      - uses: actions/upload-artifact@v4
        if: steps.agent.outputs.changed
        with:
          name: result
          path: ${{ runner.temp }}/result

  test:
    needs: work
    if: needs.work.outputs.changed
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v5
        with:
          name: result
          path: ${{ runner.temp }}/result

      - name: Run the tests
        id: test
        run: |
          git apply "$RUNNER_TEMP/result/work.patch"
          bash -c "$TEST_COMMAND"

  propose:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5

      - uses: actions/download-artifact@v5
        with:
          name: result
          path: ${{ runner.temp }}/result

      - name: Open a pull request
        id: propose
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          branch="clined/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          title=${TASK%%$'\n'*}
          git switch --create "$branch"
          git apply --index "$RUNNER_TEMP/result/work.patch"
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "${title:0:72}"
          git push origin "$branch"
          gh pr create --base "$GITHUB_REF_NAME" --head "$branch" --title "${title:0:72}" \
            --body-file "$RUNNER_TEMP/result/report.md"
