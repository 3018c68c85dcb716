tool_sources += files('activity.c', 'causes.c', 'findings.c', 'graph.c', 'levels.c', 'parts.c',
                      'path.c', 'suspects.c', 'why.c')
