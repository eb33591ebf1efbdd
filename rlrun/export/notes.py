"""Say what a run did around its policy that an exported file leaves to its user."""

from rlrun.config.schema import RunConfig
from rlrun.export.episodes import Recording


def notes_on(config: RunConfig, recording: Recording) -> list[str]:
    notes = []
    if wrappers := [it.value for it in config.env.listed("wrapper")]:
        notes.append(
            f"Gymnasium wrappers are not in the file. Apply these yourself, as in training: {', '.join(wrappers)}."
        )
    if recording.is_atari:
        notes.append(
            "Atari's preprocessing is not in the file. The input is the stack of grey frames that "
            "ale_py.vector_env.AtariVectorEnv gives, and pressing FIRE after a lost life is yours to do."
        )
    if not config.eval.greedy:
        notes.append("The file acts greedily. The run's score is that of sampled actions, as it has eval.greedy=false.")
    return notes
