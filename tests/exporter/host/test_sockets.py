from tests.exporter.host.reading import facts, source_state


def test_a_live_and_a_dead_plugin(system):
    with system.plugin_socket("nvidia-mig-1g.10gb.sock"):
        pass
    system.write("/var/lib/kubelet/device-plugins/DEPRECATION", "")
    with system.plugin_socket("kubelet.sock"), system.plugin_socket("nvidia-gpu.sock") as plugin:
        assert facts(system)["pluginSockets"] == [
            {"name": "nvidia-gpu.sock", "accepting": True},
            {"name": "nvidia-mig-1g.10gb.sock", "accepting": False},
        ]
        connection, _ = plugin.accept()
        with connection:
            assert connection.recv(1) == b"", "the exporter must hang up without a word"


def test_a_full_backlog_neither_blocks_nor_counts_as_dead(system):
    with system.plugin_socket("nvidia-gpu.sock") as plugin:
        plugin.listen(0)
        answers = [facts(system)["pluginSockets"][0].get("accepting") for _ in range(3)]
    assert (answers[0], answers[-1]) == (True, None)


def test_no_socket_is_not_no_folder(system):
    assert facts(system)["pluginSockets"] == []
    system.host.plugin_dir.rmdir()
    assert "pluginSockets" not in facts(system)
    assert source_state(system, "plugin-sockets") == ("absent", "NotFound")
