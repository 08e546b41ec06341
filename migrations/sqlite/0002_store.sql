-- Row 1 has the id of this database's blob store. In a backup, row 2 has that of the store it was copied from.
CREATE TABLE store (id BIGINT PRIMARY KEY, name TEXT NOT NULL);

-- 1 for a sign-in, which unlike other tokens may make tokens that outlast it.
ALTER TABLE tokens ADD COLUMN sign_in BIGINT NOT NULL DEFAULT 0;
