"""The encoder as the manual states it: one event at a time, recounting for every answer.

It shares no code with the product. Times are whole seconds, and categories are already clean.
"""

import math
import statistics
from dataclasses import dataclass

from sortedcontainers import SortedList

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
VOID = "void"


def seconds(text):
    return None if text is None else int(text[:-1]) * UNITS[text[-1]]


@dataclass(eq=False)
class Loan:
    id: str
    time: int
    fields: dict
    labels: SortedList  # (known, value), a void being infinite


@dataclass
class Evidence:
    loan: Loan
    place: int
    value: float | None  # None once voided


class Reference:
    def __init__(self, settings):
        self.encoding, self.features = settings["encoding"], settings.get("feature", {})
        labels, events = settings.get("labels", {}), settings.get("events", {})
        self.lag = seconds(labels.get("lag", "0s"))
        self.maturity = seconds(labels.get("maturity"))
        self.implies_good = labels.get("unlabelled") == "good"
        self.numeric = labels.get("kind") == "numeric"
        self.range = labels.get("range", (0, 1))
        self.by_application = self.encoding.get("clock") == "application"
        entity = events.get("entity", []) if self.encoding.get("exclude_entity") else []
        self.entities = [entity] if isinstance(entity, str) else entity
        self.outputs = self.encoding.get("outputs", ["te", "n"] + ["risk"] * (not self.numeric))
        self.loans = {}

    def add_application(self, application):
        loan = Loan(
            application["application_id"], application["applied_at"], application, SortedList()
        )
        self.loans.setdefault(loan.id, loan)

    def add_label(self, label):
        loan, known, value = (
            self.loans[label["application_id"]],
            label["matured_at"],
            label["is_bad"],
        )
        if known is None:
            known = loan.time if value == VOID else loan.time + self.maturity
        loan.labels.add((known, math.inf if value == VOID else value))

    def answer(self, application):
        cutoff = application["applied_at"] - self.lag
        evidence = SortedList(
            filter(None, (self.evidence(loan, cutoff) for loan in self.loans.values())),
            key=lambda piece: (piece.place, piece.loan.id.encode()),
        )
        answer = {}
        for name in self.encoding["features"]:
            for window in self.setting(name, "windows", ["180d"]):
                answer |= self.in_window(application, name, window, list(evidence), cutoff)
            if "risk" in self.outputs:
                answer[f"{name}_risk"] = self.risk(application, name, cutoff)
        return answer

    def evidence(self, loan, cutoff):
        labels = list(loan.labels)
        if self.implies_good and not (labels and labels[0][0] <= loan.time + self.maturity):
            labels.insert(0, (loan.time + self.maturity, 0))
        labels = [(known, value) for known, value in labels if known < cutoff]
        if not labels or (labels[0][0], math.inf) in labels:
            return None
        if self.by_application and loan.time + self.maturity >= cutoff:
            return None
        value = None if self.voided(loan, cutoff) else labels[-1][1]
        return Evidence(loan, loan.time if self.by_application else labels[0][0], value)

    def voided(self, loan, cutoff):
        return any(known < cutoff and value == math.inf for known, value in loan.labels)

    def setting(self, name, key, default, child=None):
        inherited = self.setting(child, key, default) if child else self.encoding.get(key, default)
        return self.features.get(name, {}).get(key, inherited)

    def category(self, fields, name):
        own = self.features.get(name, {})
        value = fields.get(own.get("field", name))
        if "cross" in own:
            value = tuple(self.category(fields, part) for part in own["cross"])
            pooled = self.setting(name, "missing", "category") == "category"
            if all(part is None for part in value) or (None in value and not pooled):
                return None
        if value is not None and "bins" in own:
            return sum(value >= edge for edge in own["bins"])
        if value is not None and "merge" in own:
            groups = [group for group, members in own["merge"].items() if value in members]
            return groups[0] if groups else own.get("other", value)
        return value

    def is_own(self, application, loan):
        return any(
            application[name] is not None and application[name] == loan.fields[name]
            for name in self.entities
        )

    def window(self, window, evidence, cutoff):
        if window == "all":
            return evidence
        if window.startswith("last"):
            return evidence[-int(window[4:].removesuffix("each")) :]
        return [piece for piece in evidence if piece.place >= cutoff - seconds(window)]

    def tally(self, pieces, application=None):
        values = [
            piece.value
            for piece in pieces
            if piece.value is not None
            and not (application and self.is_own(application, piece.loan))
        ]
        return len(values), sum(round(value * 10**6) for value in values) / 10**6

    def of_category(self, category, name, window, evidence, cutoff):
        each = window.endswith("each")
        pieces = evidence if each else self.window(window, evidence, cutoff)
        pieces = [piece for piece in pieces if self.category(piece.loan.fields, name) == category]
        return self.window(window, pieces, cutoff) if each else pieces

    def smooth(self, name, n, s, toward, child=None):
        if n < max(self.setting(name, "min_samples", 50, child), 1) or toward is None:
            return toward
        smoothing = self.setting(name, "smoothing", 10, child)
        smoothing = {"scarce": 20, "new_product": 15, "ordinary": 10, "mass": 5}.get(
            smoothing, smoothing
        )
        return (s + smoothing * toward) / (n + smoothing)

    def in_window(self, application, name, window, evidence, cutoff):
        global_window = (
            self.encoding.get("prior_window", "180d") if window.endswith("each") else window
        )
        all_n, all_s = self.tally(self.window(global_window, evidence, cutoff), application)
        enough = all_n >= max(self.encoding.get("min_samples", 50), 1)
        toward = mean = all_s / all_n if enough else self.encoding.get("prior")

        def tally_of(feature):
            category = self.category(application, feature)
            if category is None and self.setting(feature, "missing", "category") != "category":
                return 0, 0
            return self.tally(
                self.of_category(category, feature, window, evidence, cutoff), application
            )

        if parent := self.features.get(name, {}).get("parent"):
            toward = self.smooth(parent, *tally_of(parent), mean, child=name)
        n, s = tally_of(name)
        te = self.smooth(name, n, s, toward)
        woe = math.log((n - s + 0.5) / (all_n - all_s + 0.5) / ((s + 0.5) / (all_s + 0.5))) if n and not self.numeric else 0.0  # fmt: skip # noqa: E501
        missing = self.setting(name, "missing", "category")
        rule = self.setting(name, "unknown", "global") if n == 0 else None
        if self.category(application, name) is None and missing != "category":
            rule = missing
        if rule in ("null", -1):
            te, woe = None if rule == "null" else -1.0, None
        if rule == "pessimistic" and mean is not None:
            known = {self.category(piece.loan.fields, name) for piece in evidence}
            known -= set() if missing == "category" else {None}
            tallies = [
                self.tally(self.of_category(c, name, window, evidence, cutoff)) for c in known
            ]
            encodings = [self.smooth(name, n, s, mean) for n, s in tallies if n]
            spread = statistics.pstdev(encodings) if encodings else 0
            te = Roughly(min(max(mean + 2 * spread, self.range[0]), self.range[1]), 1e-4)
        values = {"te": te, "n": n, "woe": None if woe is None else Roughly(woe)}
        answer = {
            f"{name}_{kind}_{window}": values[kind] for kind in values if kind in self.outputs
        }
        return answer | ({f"global_te_{window}": mean} if "te" in self.outputs else {})

    def bands(self, loans, cutoff):
        """(applications, bads, goods) in each of risk's three bands of age."""
        windows = [
            w for name in self.encoding["features"] for w in self.setting(name, "windows", ["180d"])
        ]
        windows.append(self.encoding.get("prior_window", "180d"))
        span = seconds(next((w for w in windows if w[0].isdigit()), "180d"))
        recent = max(span / 2, self.maturity or 0)
        ages = (0, recent / 3, recent, max(4 * span, 2 * recent))
        for young, old in zip(ages, ages[1:], strict=False):  # noqa: RUF007
            band = [loan for loan in loans if young < cutoff - loan.time <= old]
            band = [loan for loan in band if not self.voided(loan, cutoff)]
            band = [x for x in band if cutoff - x.time > recent / 12 or self.evidence(x, cutoff)]
            values = [piece.value for loan in band if (piece := self.evidence(loan, cutoff))]
            yield len(band), values.count(1), values.count(0)

    def risk(self, application, name, cutoff):
        others = [loan for loan in self.loans.values() if not self.is_own(application, loan)]
        everyone = list(self.bands(others, cutoff))
        rate = (sum(b for _, b, _ in everyone) + 1) / (sum(n for n, _, _ in everyone) + 2)
        bad_prior, good_prior, bad_ratio, good_ratio = 3 / (1 - rate), 3 / rate, 1, 1
        for feature in filter(None, (self.features.get(name, {}).get("parent"), name)):
            category = self.category(application, feature)
            missing = (
                self.setting(feature, "missing", "category") if category is None else "category"
            )
            loans = [loan for loan in others if self.category(loan.fields, feature) == category]
            own = list(self.bands(loans if missing == "category" else [], cutoff))
            n, bads, goods = zip(*own, strict=True)
            expected = [
                count * b / max(total, 1) for count, (total, b, _) in zip(n, everyone, strict=True)
            ]
            bad_ratio = (sum(bads) + bad_prior * bad_ratio) / (sum(expected) + bad_prior)
            good_ratio = (sum(n) - sum(bads) + good_prior * good_ratio) / (
                sum(n) - sum(expected) + good_prior
            )
        unseen = missing == "category" and not sum(n)
        if missing in ("null", -1) or (
            unseen and self.setting(name, "unknown", "global") == "null"
        ):
            return None
        new_n, new_bads, new_expected = sum(n[:2]), sum(bads[:2]), sum(expected[:2])
        bad_weight, good_weight = bad_prior + 50 * rate, good_prior + 50 * (1 - rate)
        new_bad = (new_bads + bad_weight * bad_ratio) / (new_expected + bad_weight)
        new_good = (new_n - new_bads + good_weight * good_ratio) / (
            new_n - new_expected + good_weight
        )
        lasting, recent = bad_ratio / good_ratio, new_bad / new_good
        q = (recent - lasting) ** 2 / (0.1 * lasting * recent)
        odds = lasting + (recent - lasting) * (q * q + 0.25) / (q * q + 1)
        labelled_share = everyone[2][2] / max(everyone[2][0] - everyone[2][1], 1)
        correction = ((n[2] - bads[2]) * labelled_share + good_prior) / (goods[2] + good_prior)
        return Roughly(math.log(odds * correction))


@dataclass(eq=False)
class Roughly:
    """For values that go through a logarithm or a root, which the product rounds its own way."""

    value: float
    tolerance: float = 1e-11

    def __eq__(self, other):
        return other is not None and abs(other - self.value) <= self.tolerance

    __hash__ = None


def reference_backfill(settings, applications, labels):
    """Each application's answer, by id, with every label on time."""
    reference = Reference(settings)
    for application in applications:
        reference.add_application(application)
    for label in labels:
        reference.add_label(label)
    return {row["application_id"]: reference.answer(row) for row in applications}
