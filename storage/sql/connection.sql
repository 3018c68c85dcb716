-- Settings and transactions.

-- name: read_format
SELECT (SELECT application_id FROM pragma_application_id),
       (SELECT user_version FROM pragma_user_version),
       (SELECT count(*) FROM sqlite_master);

-- name: check_pages
SELECT quick_check FROM pragma_quick_check LIMIT 1;

-- Both of these take effect only before the first table exists.
-- name: set_up_file
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;

-- "hopt"
-- name: mark_format
PRAGMA application_id = 1752133748;
PRAGMA user_version = 1;

-- Some builds overwrite what is deleted, which would write every expired page once more.
-- name: set_up_connection
PRAGMA cache_size = -16384;
PRAGMA secure_delete = OFF;

-- For one pass through a table, where a large cache only costs the first touch of its pages.
-- name: shrink_cache
PRAGMA cache_size = -2048;

-- It reads the file too, which within a transaction takes the lock.
-- name: is_outside_wal
SELECT journal_mode != 'wal' FROM pragma_journal_mode WHERE EXISTS (SELECT 1 FROM sqlite_master);

-- name: set_up_temporary
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;

-- name: enter_wal
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 67108864;
PRAGMA cache_size = -6144;
PRAGMA temp_store = MEMORY;

-- name: enter_rollback
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = FULL;

-- name: checkpoint
PRAGMA wal_checkpoint(PASSIVE);

-- name: leave_wal
PRAGMA journal_mode = DELETE;

-- name: begin_reading
BEGIN;

-- name: begin_writing
BEGIN IMMEDIATE;

-- name: commit
COMMIT;
