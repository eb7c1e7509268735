"""What a run records of itself, and the one comparison that tells the same request from another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hf_mlmt.settings.declaration import OnResume
from hf_mlmt.settings.recipe import Recipe, Settings, decisive, default_of, on_resume

# The names of a run's inputs.
SENTENCES = "pairs and sentences"
PARENT = "starting weights"
MONOLINGUAL = "monolingual sentences"
VOCABULARY = "pieces"


@dataclass(frozen=True)
class RunRecord:
    request: Settings  # the settings that the user chose
    resolved: Settings  # every setting that the run has, with the automatic defaults
    inputs: Mapping[str, str]  # fingerprints of the data and the parent model, which hold on any machine
    batches_per_step: int | None = None
    reasons: Mapping[str, str] = field(default_factory=dict)  # for the automatic defaults
    known: Collection[str] | None = None  # If the record is not complete, only these settings can be compared.
    finished: bool = False

    def changed_setting(self, asked: Settings, ignored: Collection[str] = ()) -> str | None:
        """Describe a decisive setting in which a request differs from this run's, if there is one."""
        if self._is_spelled_out_by(asked, ignored):
            return None
        recorded = {**self.resolved, **self.request}
        for key in self._compared({**self.request, **asked}, ignored):
            before = recorded.get(key, default_of(key))
            now = asked.get(key, default_of(key))
            if before != now:
                return f"{key} was {_shown(before)}, and now is {_shown(now)}"
        return None

    def changed_input(self, inputs: Mapping[str, str]) -> str | None:
        """Describe an input that differs from this run's, if there is one."""
        names = [*self.inputs, *inputs] if self.known is None else self.inputs
        for name in names:
            if self.inputs.get(name) != inputs.get(name):
                return f"its {name} were not the same"
        return None

    def recipe(self) -> Recipe:
        """Return the resolved recipe of a run of `mlmt train`."""
        return Recipe().with_settings(self.resolved)

    def continued_by(self, request: Recipe) -> Recipe:
        """Return the resolved recipe, with a later request's values for the settings that may change."""
        kept = {key: value for key, value in self.resolved.items() if on_resume(key) is not OnResume.MAY_CHANGE}
        changed = {key: value for key, value in request.flat().items() if on_resume(key) is OnResume.MAY_CHANGE}
        return Recipe().with_settings(kept | changed)

    def _is_spelled_out_by(self, asked: Settings, ignored: Collection[str]) -> bool:
        """Return whether a request is the resolved recipe. It may leave out what the run has turned off."""
        for key in self._compared({**self.resolved, **asked}, ignored):
            before = self.resolved.get(key, default_of(key))
            now = asked.get(key, default_of(key))
            is_off = before == 0 and now is None
            if before != now and not is_off:
                return False
        return True

    def _compared(self, settings: Settings, ignored: Collection[str]) -> list[str]:
        keys = decisive(settings).keys() - set(ignored)
        return sorted(keys if self.known is None else keys & set(self.known))


def _shown(value: object) -> object:
    return "not set" if value is None else value
