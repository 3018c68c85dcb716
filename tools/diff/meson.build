tool_sources += files('comparison.c', 'gather.c', 'noise.c', 'render.c')
