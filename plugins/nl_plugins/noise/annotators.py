import attrs
import torch
from attrs.validators import ge, le

from nlcore import Answers, Data, Noise, NoiseModel, UsageError, option


@attrs.define
class Annotators(NoiseModel):
    """Simulated annotators of mixed skill, of whom a few label each sample.

    Their error rates are evenly spaced from 0 to twice the rate, in the order of their numbers; the last ones
    guess. Each has a class of their own to mistake each class for, which gets half of its mistakes.
    """

    argument = "rate"
    gives_answers = True
    rate: float = option(0.2, "The mean share of wrong answers among those who do not guess.", ge(0), le(0.5))
    count: int = option(30, "How many annotators there are.", ge(2), le(10_000))
    guessing: float = option(0.1, "The share of them who answer at random.", ge(0), le(1))
    answers: float = option(2.5, "Answers a sample; 2.5 gives half of them two, and half three.", ge(1))

    def __attrs_post_init__(self) -> None:
        if self.answers > self.count:
            raise UsageError(f"{self.count} annotators cannot give {self.answers:g} answers a sample.")

    def error_rates(self, classes: int) -> torch.Tensor:
        guessers = round(self.guessing * self.count)
        trying = 2 * self.rate * (torch.arange(self.count - guessers) + 0.5) / (self.count - guessers)
        return torch.cat([trying, torch.full((guessers,), 1 - 1 / classes)])

    def corrupt(self, data: Data) -> Noise:
        clean, classes = data.train.labels, len(data.classes)
        counts = (self.answers + torch.rand(len(clean))).long().clamp_max(self.count)
        chosen = [
            torch.rand(len(some), self.count).topk(int(counts.max())).indices for some in counts.split(4096)
        ]
        rows, places = (torch.arange(int(counts.max())) < counts.unsqueeze(1)).nonzero().T
        who = torch.cat(chosen)[rows, places]
        habits = torch.randint(1, classes, (self.count, classes))[who, clean[rows]]
        by_habit = (torch.rand(len(rows)) < 0.5) & (who < self.count - round(self.guessing * self.count))
        steps = torch.where(by_habit, habits, torch.randint(1, classes, rows.shape))
        labels = (clean[rows] + steps * (torch.rand(len(rows)) < self.error_rates(classes)[who])) % classes
        answers = Answers(rows, who, labels, [*map(str, range(self.count))])
        return Noise(answers.majority(len(clean)), answers=answers)
