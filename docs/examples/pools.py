"""Two ranks of a scheduler that stops admitting requests when its pools are nearly full.

hoptrace record -- python pools.py
hoptrace pools trace.db
hoptrace pools trace.db --show decode
"""

import multiprocessing
import time

import hoptrace
from hoptrace.pools import PoolStats

TOKENS, SLOTS = 10_000, 16


def schedule(rank):
    hoptrace.set_stage("scheduler")
    hoptrace.set_labels(tp_rank=rank)
    running = []  # each request's tokens
    for step in range(120):
        running = [tokens + 20 for tokens in running if tokens < 900]
        used = sum(running)
        stats = PoolStats(
            full_num_used=used,
            full_token_usage=used / TOKENS,
            full_available_size=TOKENS - used,
            full_evictable_size=0,
            is_hybrid_ssm=True,
            mamba_num_used=len(running),
            mamba_usage=len(running) / SLOTS,
            mamba_available_size=SLOTS - len(running),
            mamba_evictable_size=0,
        )
        stats.record()
        if step < 80 and step % 2 == 0 and stats.get_max_pool_usage() < 0.75:
            running.append(200)
        time.sleep(0.002)


if __name__ == "__main__":
    ranks = [multiprocessing.Process(target=schedule, args=[rank]) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
