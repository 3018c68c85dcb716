tool_sources += files(
    'attributes.c', 'bundle.c', 'encoder.c', 'export.c', 'halves.c', 'ids.c', 'json.c', 'loose.c',
    'outline.c', 'pairs.c', 'part.c', 'sweep.c', 'variables.c')
