"""The same backfill in Polars and in DuckDB. As a script: PEER INPUT OUTPUT, Parquet to Parquet."""

import sys

from benchmarks.workload import FEATURES, MIN_SAMPLES, SMOOTHING, WINDOW


def with_polars(table):
    """Running sums per category code, looked up at both ends of the window with `join_asof`."""
    import polars as pl

    table = table.lazy().with_columns(
        *(pl.col(name).cast(pl.Categorical(pl.Categories(name))).to_physical() for name in FEATURES),
        now=pl.col("applied_at").to_physical(),
        start=pl.col("applied_at").to_physical() - WINDOW,
    ).collect()  # fmt: skip
    labels = table.select(*FEATURES, known=pl.col("matured_at").to_physical(), y="is_bad")
    labels, queries = labels.sort("known").lazy(), table.lazy()

    def window(name):
        by = [name] if name else []
        running = [
            pl.col("y").cum_count().alias("n"),
            pl.col("y").cast(pl.UInt32).cum_sum().alias("s"),
        ]
        totals = labels.select(
            "known", *by, *(total.over(name) if name else total for total in running)
        )
        ends = [
            queries.select(end, *by)
            .join_asof(
                totals, left_on=end, right_on="known", by=name,
                allow_exact_matches=False, check_sortedness=False,
            )
            .select(pl.col("n", "s").fill_null(0).name.suffix(end))
            for end in ("now", "start")
        ]  # fmt: skip
        return pl.concat(ends, how="horizontal").select(
            (pl.col(f"{total}now") - pl.col(f"{total}start")).alias(f"{name}_{total}")
            for total in "ns"
        )

    mean = pl.when(pl.col("None_n") >= MIN_SAMPLES).then(pl.col("None_s") / pl.col("None_n"))
    outputs = [mean.alias("global_te_180d")]
    for name in FEATURES:
        n, s = pl.col(f"{name}_n"), pl.col(f"{name}_s")
        te = (
            pl.when(n >= MIN_SAMPLES).then((s + SMOOTHING * mean) / (n + SMOOTHING)).otherwise(mean)
        )
        outputs += [n.alias(f"{name}_n_180d"), te.alias(f"{name}_te_180d")]
    parts = [queries.select("application_id", "applied_at"), *map(window, [None, *FEATURES])]
    return (
        pl.concat(parts, how="horizontal")
        .select("application_id", "applied_at", *outputs)
        .collect()
    )


def duckdb_query(connection, source):
    """Running sums by window function and `ASOF JOIN`, a narrow table for each feature."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE loans AS
        SELECT *, epoch_us(applied_at) AS now, epoch_us(matured_at) AS known FROM {source}""")
    outputs = []
    for name in ["everyone", *FEATURES]:
        key, match = (
            ("", "") if name == "everyone" else (f"{name},", f"a.{name} = {{0}}.{name} AND")
        )
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE {name}_window AS
            WITH totals AS MATERIALIZED (
                SELECT {key} known, (count(*) OVER w)::INT AS n, (sum(is_bad) OVER w)::INT AS s
                FROM loans WINDOW w AS ({key and f"PARTITION BY {name}"} ORDER BY known))
            SELECT coalesce(head.n, 0) - coalesce(tail.n, 0) AS {name}_n,
                   coalesce(head.s, 0) - coalesce(tail.s, 0) AS {name}_s
            FROM loans a
            ASOF LEFT JOIN totals head ON {match.format("head")} a.now > head.known
            ASOF LEFT JOIN totals tail ON {match.format("tail")} a.now - {WINDOW} > tail.known
            ORDER BY a.rowid""")
        if key:
            te = f"({name}_s + {SMOOTHING} * global_te_180d) / ({name}_n + {SMOOTHING})"
            outputs.append(f"""{name}_n AS {name}_n_180d,
                CASE WHEN {name}_n >= {MIN_SAMPLES} THEN {te} ELSE global_te_180d END AS {name}_te_180d""")
    return f"""
        SELECT application_id, applied_at,
            CASE WHEN everyone_n >= {MIN_SAMPLES} THEN everyone_s / everyone_n END AS global_te_180d,
            {", ".join(outputs)}
        FROM loans {" ".join(f"POSITIONAL JOIN {name}_window" for name in ["everyone", *FEATURES])}"""


def with_duckdb(table):
    import duckdb

    connection = duckdb.connect()
    connection.register("given", table.to_arrow())
    return connection.sql(duckdb_query(connection, "given")).pl()


if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    if peer == "polars":
        import polars as pl

        with_polars(pl.scan_parquet(source)).write_parquet(target, compression="lz4")
    else:
        import duckdb

        connection = duckdb.connect()
        connection.read_parquet(source).create_view("given")
        connection.sql(duckdb_query(connection, "given")).write_parquet(target)
