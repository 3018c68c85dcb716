"""A make-believe tracker that detects on every tenth frame and propagates in between.

hoptrace record -- python video.py
hoptrace frames trace.db --warmup 5
"""

import time

import hoptrace


def work(phase: str, milliseconds: float) -> None:
    with hoptrace.span(phase):
        time.sleep(milliseconds / 1000)


def main() -> None:
    hoptrace.set_stage("tracker")
    hoptrace.video(model="toy", mode="segmentation", resolution=(1280, 720), source_fps=30)
    work("model_load", 50)
    for index in range(45):
        with hoptrace.frame(index) as frame:
            work("decode", 1)
            if index % 10 == 0:
                work("keyframe", 12)
            else:
                work("propagation", 3)
            work("postprocess", 0.5)
            frame.set(items=2 + index % 2)


if __name__ == "__main__":
    main()
