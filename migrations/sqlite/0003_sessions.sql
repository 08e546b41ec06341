-- A browser's cookie, which stands in for a token. Both are hashes. Sessions are left out of copies and backups.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    expires BIGINT NOT NULL
);
