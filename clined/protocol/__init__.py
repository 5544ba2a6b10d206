"""What travels between processes: hub protocol v1 and the spoke link."""
