"""History as Parquet tables. `tables` makes the rows, and `writer` stores them."""
