tool_sources += files('align.c', 'corridor.c', 'findings.c', 'group.c', 'hull.c', 'link.c',
                      'solver.c', 'traffic.c')
