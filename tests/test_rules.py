"""The rules on values, each with a case whose right answer can be seen by eye."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_te import BadRecordError, Encoder, InputError, backfill
from tests.files import merged
from tests.loans import PLAIN, loans, one, outcome, seen


def test_an_idle_category_reports_no_old_labels():
    table = loans(
        (1, "2022-01-01", "x", 1, "2022-01-02"), (2, "2022-02-01", "x"), (3, "2023-02-06", "x")
    )
    assert seen(table) == [(0, None), (1, 1.0), (0, None)]


def test_reading_unseen_categories_grows_no_window():
    encoder = Encoder(
        merged(
            PLAIN, events={"forget_after": "1d", "max_lateness": "0s"}, encoding={"windows": ["2d"]}
        )
    )
    sizes = []
    for day in range(60):
        answers = encoder.encode(
            [one(f"{day}-{n}", date(2024, 1, 1) + timedelta(day), f"{day}-{n}") for n in range(50)]
        )
        assert {(answer["job_n_2d"], answer["global_te_2d"]) for answer in answers} == {(0, None)}
        sizes.append(
            (encoder._job.shard.totals.categories.size, encoder._job.ledger.store.ids.size)
        )
    assert np.max(sizes) <= 250


def test_two_labels_at_one_instant_are_two_pieces_of_evidence():
    instant = "2024-01-05T10:00:00Z"
    table = loans(
        (1, "2024-01-01", "x", 1, instant),
        (2, "2024-01-01", "x", 0, instant),
        (3, instant, "x"),
        (4, "2024-01-05T10:00:00.000001Z", "x"),
    )
    assert seen(table)[2:] == [(0, None), (2, 0.5)]


@pytest.mark.parametrize("dtype", [object, "string", "str", "category", pd.ArrowDtype(pa.string())])
@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "  "])
def test_missing_is_the_same_in_every_type_of_column(dtype, missing):
    table = loans(
        (1, "2024-01-01", None, 1, "2024-01-02"),
        (2, "2024-01-01", "NA", 0, "2024-01-02"),
        (3, "2024-02-01", missing),
        (4, "2024-02-01", "NA"),
    )
    assert seen(table.astype({"job": dtype}))[2:] == [(1, 1.0), (1, 0.0)]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        *(
            (42, other, True)
            for other in (42.0, "42", "42.0", " 42.00 ", Decimal("42.0"), np.int8(42), "４２")
        ),
        (1e15, 10**15, True),
        (1e-7, "1e-7", True),
        (True, "TRUE", True),
        ("Straße", "STRASSE", True),
        ("司机\u3000", "司机", True),
        ("A Long Job Title ", "a long job title", True),
        ("007", 7, False),
        ("1.10", "1.1", False),
        ("NULL", None, False),
        ("@", "`", False),
        ("[", "{", False),
    ],
)
def test_spellings_of_a_category(first, second, same):
    table = loans((1, "2024-01-01", first, 1, "2024-01-02"), (2, "2024-02-01", second))
    encoder = Encoder(PLAIN)
    encoder.encode(one(1, "2024-01-01", first))
    encoder.learn(outcome("1.0", "2024-01-02"))
    assert seen(table)[1][0] == encoder.encode(one(2, "2024-02-01", second))["job_n_180d"] == same


def test_exact_features_keep_case_and_spaces():
    table = loans(
        (1, "2024-01-01", "Ab", 1, "2024-01-02"),
        *((n, "2024-02-01", job) for n, job in enumerate(["ab", "Ab ", "Ab"], 2)),
    )
    assert [n for n, _ in seen(table, encoding={"exact": ["job"]})] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("time", "settings"),
    [("2099-01-01", {}), (1_704_067_200_000, {"time_format": "epoch_s"})],
)
def test_a_time_in_the_future_is_rejected_and_moves_nothing(time, settings):
    encoder = Encoder(merged(PLAIN, events=settings))
    encoder.encode(one(1, "2024-01-01"))
    encoder.learn(outcome(1, "2024-01-02"))
    for attempt in (
        lambda: encoder.encode(one(2, time)),
        lambda: encoder.learn(outcome(1, time, 0)),
    ):
        with pytest.raises(BadRecordError, match="in the future"):
            attempt()
    assert encoder.encode(one(3, "2024-01-03"))["job_te_180d"] == 1.0


@pytest.mark.parametrize(
    ("known", "first_to_see"),
    [
        ("2024-03-05", "2024-03-06"),
        (date(2024, 3, 5), "2024-03-06"),
        (datetime(2024, 3, 5), "2024-03-06"),
        ("2024-03-05 00:00:00", "2024-03-06"),
        ("2024-02", "2024-03-01"),
        ("Feb-2024", "2024-03-01"),
        (pd.Period("2024-02"), "2024-03-01"),
        ("2024-03-05T00:00:00Z", "2024-03-05T00:00:00.000001Z"),
        ("2024-03-05 09:00", "2024-03-05T09:00:00.000001"),
    ],
)
@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai"])
def test_when_a_label_is_known(known, first_to_see, zone):
    instant = pd.Timestamp(first_to_see)
    instant = instant if instant.tz else instant.tz_localize(zone)
    table = loans(
        (1, "2024-01-01", "x", 1, known),
        (2, instant - timedelta(microseconds=1), "x"),
        (3, instant, "x"),
    )
    assert [n for n, _ in seen(table, events={"timezone": zone})] == [0, 0, 1]


def test_a_label_of_today_or_of_this_month_is_not_in_the_future():
    now = datetime.now(UTC)
    assert (
        seen(
            loans(
                (1, "2024-01-01", "x", 1, now.date()),
                (2, "2024-01-01", "x", 1, f"{now:%Y-%m}"),
                (3, now, "x"),
            )
        )[2][0]
        == 0
    )


def test_an_untimed_label_needs_a_maturity():
    table = loans((1, "2024-01-01", "x", 1), (2, "2024-01-11", "x"), (3, "2024-01-12", "x"))
    with pytest.raises(BadRecordError, match=r"row 1.*would leak.*labels\.maturity"):
        seen(table)
    assert [n for n, _ in seen(table, labels={"maturity": "10d"})] == [0, 0, 1]
    assert [n for n, _ in seen(table, labels={"maturity": "0s"})] == [0, 1, 1]


def test_untimed_goods_beside_later_bads_are_refused_unless_unlabelled_is_good():
    table = loans(
        (1, "2024-01-01", "x", 0),
        (2, "2024-01-01", "x", 1, "2024-03-01"),
        (3, "2024-02-01", "x"),
        (4, "2024-03-02", "y"),
    )
    with pytest.raises(InputError, match='unlabelled = "good"'):
        seen(table, labels={"maturity": "10d"})
    assert seen(table, labels={"maturity": "10d", "unlabelled": "good"})[2:] == [
        (2, 0.0),
        (0, 1 / 3),
    ]


def test_a_voided_slot_stays_empty():
    applications = loans(*((n, "2024-01-01", "x") for n in (1, 2, 3, 4)), (5, "2024-02-01", "x"))
    labels = pd.DataFrame(
        [
            outcome(1, "2024-01-02"),
            outcome(2, "2024-01-03", 0),
            outcome(3, "2024-01-04"),
            outcome(3, "2024-01-05", "Gone"),
            outcome(4, "2024-01-06", "gone"),
        ]
    )
    result = backfill(
        applications,
        labels,
        merged(PLAIN, labels={"void": ["gone"]}, encoding={"windows": ["last2"]}),
    )
    assert result.iloc[-1][["job_n_last2", "job_te_last2"]].tolist() == [1, 0.0]


def test_without_ids_ties_go_by_row_number():
    table = loans(
        *((None, "2024-01-01", "x", int(n == 9), "2024-01-02") for n in range(10)),
        (None, "2024-02-01", "x"),
    )
    assert seen(table.drop(columns="application_id"), "last1")[-1] == (1, 1.0)


def test_a_repeat_is_one_application_and_other_content_is_bad():
    row = (1, "2024-01-01", "x", 1, "2024-01-02")
    assert seen(
        loans(row, (2, "2024-02-01", "x"), ("1.0", "2024-01-01T00:00Z", " X", *row[3:]))
    ) == [(0, None), (1, 1.0), (0, None)]
    with pytest.raises(BadRecordError, match="row 2, column 'application_id'"):
        seen(loans(row, (1, "2024-01-01", "y")))
    encoder = Encoder(PLAIN)
    assert [encoder.encode(one(1, "2024-01-01")) is None for _ in range(2)] == [False, True]
    assert encoder.counts["repeated_applications"] == 1


def test_forget_after_ends_labels_and_repeats_but_not_evidence():
    events = {"forget_after": "10d"}
    table = loans(
        (1, "2024-01-01", "x", 1, "2024-01-05"),
        (1, "2024-02-01", "x", 0, "2024-02-05"),
        (2, "2024-03-01", "x"),
    )
    assert seen(table, events=events) == [(0, None), (1, 1.0), (2, 0.5)]
    applications, labels = table.iloc[::-1, :3], table.iloc[:2]
    assert backfill(applications, labels, merged(PLAIN, events=events))["job_n_180d"].tolist() == [
        2,
        1,
        0,
    ]
    with pytest.raises(BadRecordError, match="forget_after"):
        seen(loans((1, "2024-01-01", "x", 1, "2024-01-12")), events=events)
    encoder = Encoder(merged(PLAIN, events=events))
    encoder.encode(one(1, "2024-01-01"))
    with pytest.raises(BadRecordError, match="forget_after"):
        encoder.learn(outcome(1, "2024-01-12"))


def test_a_label_before_its_application_is_bad():
    with pytest.raises(BadRecordError, match="before its application"):
        seen(loans((1, "2024-01-02", "x", 1, "2024-01-01")))


def test_labels_without_applications_are_counted_and_all_of_them_is_an_error():
    applications, labels = (
        loans((1, "2024-01-01", "x")),
        pd.DataFrame([outcome(n, "2024-01-02") for n in (1, 2)]),
    )
    with pytest.warns(UserWarning, match="1 labels have no application"):
        backfill(applications, labels, PLAIN)
    with pytest.raises(InputError, match="none of the 1 labels"):
        backfill(applications, labels[1:], PLAIN)


def test_an_id_that_a_float_has_rounded_is_refused():
    with pytest.raises(BadRecordError, match="store ids as text"):
        seen(loans((2**60, "2024-01-01", "x")).astype({"application_id": float}))
    with pytest.raises(BadRecordError, match="store ids as text"):
        Encoder(PLAIN).encode(one(2.0**60, "2024-01-01"))
    for rounded in (1e18, "1.10101E+17", np.float32(2**25)):
        with pytest.raises(BadRecordError, match="store ids as text"):
            seen(loans(("a", "2024-01-01", "x"), (rounded, "2024-01-01", "x")))


def test_an_unknown_category_can_be_an_error_once_the_global_mean_is_known():
    table = loans(
        (1, "2024-01-01", "x", 1, "2024-01-02"), (2, "2024-02-01", "x"), (3, "2024-02-01", "y")
    )
    assert len(seen(table[:2], encoding={"unknown": "error"})) == 2
    with pytest.raises(BadRecordError, match=r"row 3, column 'job'.*unknown"):
        seen(table, encoding={"unknown": "error"})


def test_amounts_sum_exactly_and_overflow_is_an_error():
    numeric = {"labels": {"kind": "numeric"}}
    table = loans(
        *(
            (n, "2024-01-01", "x", amount, "2024-01-02")
            for n, amount in enumerate([1e9, 0.1, -1e9, 0.2])
        ),
        (9, "2024-02-01", "x"),
    )
    assert seen(table, **numeric)[-1] == (4, 0.3 / 4)
    for amounts in ([1e10], [9e9] * 600):
        with pytest.raises(BadRecordError, match="overflow"):
            seen(
                loans(*((n, "2024-01-01", "x", a, "2024-01-02") for n, a in enumerate(amounts))),
                **numeric,
            )


def test_the_application_clock_leaves_immature_cohorts_out():
    rng, count = np.random.default_rng(0), 200_000
    times, bad = np.sort(rng.integers(0, 500 * 86_400, count)), rng.random(count) < 0.05
    known = times + np.where(bad, rng.integers(1, 90 * 86_400, count), 90 * 86_400)
    table = pd.DataFrame(
        {"applied_at": times + 10**9, "job": "x", "is_bad": bad, "matured_at": known + 10**9}
    )

    def rate(maturity):
        return seen(
            table,
            events={"time_format": "epoch_s"},
            encoding={"clock": "application"},
            labels={"maturity": maturity},
        )[-1][1]

    assert rate("90d") == pytest.approx(0.05, abs=0.004)
    assert rate("0s") == pytest.approx(0.073, abs=0.004)
