"""The modeller's side: scikit-learn transformers, WOE and IV, feature choice, and the audit."""

from importlib.util import find_spec

from stream_te.modelling.extra import MissingExtraError

if absent := [name for name in ("sklearn", "scipy", "jinja2") if find_spec(name) is None]:
    raise MissingExtraError(absent)

from stream_te.modelling.audit import Audit, run_audit
from stream_te.modelling.binning import WoeBinner
from stream_te.modelling.merging import MergeProposal, propose_merge
from stream_te.modelling.ranking import rank_features
from stream_te.modelling.splitters import EntityTimeSplit, ForwardSplit, LeakError
from stream_te.modelling.target_encoder import SafeTargetEncoder
from stream_te.modelling.woe import woe_table

__all__ = [
    "Audit",
    "EntityTimeSplit",
    "ForwardSplit",
    "LeakError",
    "MergeProposal",
    "SafeTargetEncoder",
    "WoeBinner",
    "propose_merge",
    "rank_features",
    "run_audit",
    "woe_table",
]
