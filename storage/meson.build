sql_header = custom_target(
    input: files('sql/backlog.sql', 'sql/connection.sql', 'sql/expire.sql', 'sql/feed.sql',
                 'sql/follow.sql', 'sql/merge.sql', 'sql/read.sql', 'sql/schema.sql',
                 'sql/views.sql', 'sql/write.sql'),
    output: 'sql.h',
    command: [find_program('python3'), files('embed_sql.py'), '@OUTPUT@', '@INPUT@'])

storage_needs = [proto, found['sqlite'], maths]
storage = declare_dependency(
    link_with: static_library(
        'storage', sql_header,
        'array.c', 'backlog.c', 'bulk.c', 'catalog.c', 'chunk.c', 'clocks.c', 'copy_rows.c',
        'cursor.c', 'database.c', 'dictionary.c', 'expiry.c', 'failure.c', 'feed.c', 'filesystem.c',
        'holdings.c', 'hop_events.c', 'id_pool.c', 'inserter.c', 'inserter_spans.c', 'job.c',
        'journal.c', 'json.c', 'json_scan.c', 'order.c', 'pair_lot.c', 'pairing.c', 'pieces.c',
        'query.c', 'request_filter.c', 'request_ids.c', 'requests.c', 'scan.c', 'settler.c',
        'shapes.c', 'sorting.c', 'spill.c', 'spool.c', 'spool_lock.c', 'statistics.c', 'text.c',
        'trace.c', 'trace_copy.c', 'writer.c', 'writer_entries.c', 'writer_origins.c',
        implicit_include_directories: false,
        dependencies: storage_needs),
    dependencies: storage_needs)
