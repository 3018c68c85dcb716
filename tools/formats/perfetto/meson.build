tool_sources += files('export.c', 'lanes.c', 'packets.c', 'tracks.c')
