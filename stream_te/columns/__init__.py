"""The column types that every layer passes around, and the means to compile loops over them."""
