import asyncio

from gpuwarden_controller.reconcile.work_queue import Lull, WorkQueue


async def test_urgent_keys_go_first_and_a_lull_comes_only_after_all():
    done = []

    async def work(key):
        await asyncio.sleep(0)
        done.append(key)

    queue = WorkQueue(work, urgent=str.isupper)
    for key in "bYaX":
        queue.add(key)
    running = asyncio.create_task(queue.run(1))
    await Lull(queue.idle, patience=60).wait()
    running.cancel()
    assert done == ["Y", "X", "b", "a"]
