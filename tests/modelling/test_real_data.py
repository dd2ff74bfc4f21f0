import polars as pl
import pytest

from stream_te.modelling import run_audit


def test_hotel_bookings(shared):
    features = ["agent", "company", "country"]
    features += ["market_segment", "distribution_channel", "customer_type"]
    events = {"time": "booked_on", "label": "is_canceled", "label_time": "reservation_status_date"}
    path = shared / "data/hotel_bookings.csv.gz"
    audit = run_audit(path, config={"events": events, "encoding": {"features": features}})
    data, flattery = audit.findings["data"], audit.findings["flattery"]
    assert (data["applications"], data["bads"]) == (119_390, 44_224)
    later = {row["scheme"]: row.get("later_auc") for row in flattery["schemes"]}
    # The figures of docs/modelling.md.
    assert later["K-fold"] == pytest.approx(0.782, abs=0.01)
    assert later["point-in-time te"] == pytest.approx(0.587, abs=0.03)
    assert later["point-in-time risk"] == pytest.approx(0.777, abs=0.01)
    assert "Plain K-fold flatters AUC" in audit.to_html()


def test_loans_whose_good_outcomes_are_implied(shared):
    path = shared / "data/sba504_loans.csv.gz"
    loans = pl.read_csv(path, infer_schema=False, null_values="NA")
    events = {"id": "loan_id", "time": "ApprovalDate", "label": "LoanStatus"}
    config = {
        "events": events | {"label_time": "ChargeOffDate"},
        "labels": {"bad": ["CHGOFF"], "good": ["PIF"], "maturity": "1825d", "unlabelled": "good"},
        "encoding": {"features": ["BorrState", "ThirdPartyLender_Name"], "windows": ["all"]},
    }
    audit = run_audit(path, config=config)
    data, lender = audit.findings["data"], audit.findings["encodings"][1]
    assert (data["applications"], data["bads"]) == (24_115, (loans["LoanStatus"] == "CHGOFF").sum())
    missing = loans["ThirdPartyLender_Name"].is_null().mean()
    assert lender["checks"]["coverage"]["shares"]["missing"] == pytest.approx(missing)
    assert audit.findings["label_delay"]["median_days"]["good"] == 1825
    assert "ThirdPartyLender_Name_te_all" in audit.to_html()
