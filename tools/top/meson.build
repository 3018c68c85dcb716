tool_sources += files(
    'frame.c', 'layout.c', 'monitor.c', 'panels.c', 'screen.c', 'series.c', 'workers.c')
