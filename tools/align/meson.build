tool_sources += files('align.c', 'corridor.c', 'findings.c', 'group.c', 'hull.c', 'traffic.c')
