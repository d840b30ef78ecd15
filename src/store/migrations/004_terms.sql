-- The words in the search index, in order. It stores nothing.
CREATE VIRTUAL TABLE search_terms USING fts5vocab (search, instance);
