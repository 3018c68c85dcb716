# The client needs only these; they are compiled into libhoptrace as well.
proto_client_sources = files('channel.c', 'clock.c', 'ring.c')

proto = declare_dependency(
    link_with: static_library('proto', proto_client_sources, 'batch.c', 'members.c', 'record.c',
                              include_directories: root, implicit_include_directories: false,
                              dependencies: system),
    include_directories: root,
    dependencies: system)
