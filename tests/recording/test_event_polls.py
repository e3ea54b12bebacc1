"""Which answers of cudaEventQuery get a record."""


def test_done_is_news_once_after_each_record(new_job):
    job = new_job()
    assert job.start(job.build("event_polls"), tracer="preload").wait() == 0
    kinds = [record["kind"] for record in job.dump() if record["kind"].startswith("cudaEvent")]
    assert kinds == ["cudaEventRecord", "cudaEventQuery"] * 50
