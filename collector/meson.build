collector_needs = [storage, found['uring'], found['msgpack']]
collector = declare_dependency(
    link_with: static_library(
        'collector',
        'cadence.c', 'collector.c', 'decoder.c', 'details.c', 'drain.c', 'io.c', 'io_poll.c',
        'io_uring.c', 'lease.c', 'loader.c', 'name_table.c', 'roster.c', 'start.c', 'survey.c',
        'timebase.c',
        dependencies: collector_needs),
    dependencies: collector_needs)
