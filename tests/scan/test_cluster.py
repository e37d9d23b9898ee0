"""A scan on a Dask cluster, whose workers are other processes."""

import shutil

from distributed import Client, LocalCluster

from tests.why.stories import RECORDED
from turnflow import scan
from turnflow.analysis.scan import reading

ON_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


def test_a_dask_cluster_gives_the_same_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 2**18)
    folder = tmp_path / "sessions"
    for number, source in enumerate([*RECORDED.glob("*/stop-loop"), *RECORDED.glob("*/*fork*")]):
        shutil.copytree(source, folder / str(number))
    (folder / "foreign.jsonl").write_text("{}\n")
    alone = scan(folder, by="day,model", jobs=1, cache=False).to_json()
    assert alone["skipped"] and any(session["copied_turns"] for session in alone["sessions"])

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **ON_LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        assert scan(folder, by="day,model", executor=client.get_executor(pure=False)).to_json() == alone
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 2
