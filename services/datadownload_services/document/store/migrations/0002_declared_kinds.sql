-- Every version of every declared kind, so that its documents stay readable after the declaration
-- has changed or gone. One that is stored as rows has a table data_download_kind_NAME_VERSION.
CREATE TABLE data_download_declared_kind (
    name text,
    content_version text,
    declaration json NOT NULL, -- not jsonb, which would reorder the columns
    restricted boolean NOT NULL, -- as the kind last was
    PRIMARY KEY (name, content_version)
);
