"""What each experiment is judged by, and how the running one stands."""

from pipeline.quota.settings import Objective
from pipeline.records import Instant, Record
from pipeline.workdir.folder import Folder

_STANDING = "experiments/standing.json"


class Criteria(Record):
    """Fixed at the start, before any data is seen. The defaults are for experiments that stored none."""

    metric: str = "clicks"  # by which an arm is better or worse
    objective: Objective = Objective()  # the control's
    guards: dict[str, float] = {}  # the largest acceptable loss of each metric, in percent


class Standing(Record):
    """What the latest report found."""

    experiment: str
    day_end: Instant
    guards_broken: dict[str, dict[str, bool]]  # by arm and metric


class Experiments:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def criteria(self, name: str) -> Criteria | None:
        way_out = "Restore it, or remove it to have the experiment judged by clicks, with no guards."
        return self._folder.read_record(_criteria_file(name), Criteria, way_out)

    def set_criteria(self, name: str, criteria: Criteria) -> None:
        self._folder.write_record(_criteria_file(name), criteria)

    def standing(self) -> Standing | None:
        return self._folder.read_if_sound(_STANDING, Standing)

    def set_standing(self, standing: Standing) -> None:
        self._folder.write_record(_STANDING, standing)


def _criteria_file(name: str) -> str:
    return f"served/criteria/{name}.json"
