"""Where many answers are right, the judges take them all, and still no wrong one."""

import itertools

import numpy as np
import pytest

from opsmith.bench._catalogue.calls import call_spec
from opsmith.bench._checking.inputs import make_inputs
from opsmith.bench._checking.oracle import evaluate
from opsmith.bench._checking.verdicts import Reference, Verdict, compare
from opsmith.bench._selection import coverage_cases, make_case, select


class Trial:
    def __init__(self, name, shape=None, **keywords):
        self.case = make_case(name, shape and [shape], **keywords)
        self.inputs = make_inputs(self.case, 0)
        self.x = self.inputs[0] if self.inputs else None
        self.reference = Reference(self.case, self.inputs)

    @property
    def right(self):
        return evaluate(self.case, self.inputs)

    def fault(self, *answers):
        return self.reference.judge(answers).fault


def test_small_values_are_held_to_their_own_size():
    exp = Trial("exp", (1000,))
    (answer,) = exp.right
    answer[answer.argmin()] *= 1.0001
    assert "1 of 1,000 values" in exp.fault(answer)


def test_a_sum_that_cancels_is_allowed_the_errors_of_its_terms():
    reference = Reference(make_case("sum", [(3,)]), [np.float32([1e-6, 1, -1])])
    assert reference.judge([np.float32(1.05e-6)]).fault is None
    assert reference.judge([np.float32(1e-2)]).fault


def test_a_long_sum_may_be_added_up_in_order_in_each_vector_lane():
    trial = Trial("linalg.norm", (2**20, 8))
    in_order = np.sqrt(np.cumsum(trial.x**2, axis=0)[-1].sum())
    assert trial.fault(in_order) is None
    assert trial.fault(in_order * np.float32(1.002))


@pytest.mark.parametrize("name", ["std", "var"])
def test_bessels_correction_is_not_numpys_answer(name):
    trial = Trial(name)
    assert trial.fault(getattr(np, name)(trial.x, ddof=1))


def test_rounding_half_away_from_zero_is_caught():
    rint = Trial("rint")
    assert rint.fault(np.trunc(rint.x + np.copysign(0.5, rint.x)))


def test_a_narrower_dtype_is_flagged_if_its_values_are_right():
    exp = Trial("exp", dtype="float64")
    narrowed = np.exp(exp.x.astype(np.float32))
    assert exp.reference.judge([narrowed]) == Verdict(None, ("narrowed",))
    assert exp.fault(narrowed * np.float32(1.001))
    argmax = Trial("argmax", axis=0)
    assert argmax.reference.judge([argmax.right[0].astype("uint32")]).flags == ("narrowed",)
    assert "dtype float32" in argmax.fault(argmax.right[0].astype("float32"))


def test_a_wider_dtype_is_flagged_if_its_values_are_right():
    fft = Trial("fft.fft")
    widened = np.fft.fft(fft.x.astype(np.float64))  # As NumPy 1 does.
    assert fft.reference.judge([widened]) == Verdict(None, ("widened",))
    assert fft.fault(widened.conj())


def test_argsort_may_break_ties_either_way():
    trial = Trial("argsort", (500,), dtype="int8")
    assert trial.fault(np.argsort(trial.x, kind="stable")) is None
    assert trial.fault(np.argsort(-trial.x, kind="stable")[::-1]) is None
    assert "do not sort" in trial.fault(np.argsort(-trial.x))
    assert "permutation" in trial.fault(np.full(500, trial.x.argmin()))


def test_a_partition_may_order_its_parts_freely():
    values, places = Trial("partition", (9,)), Trial("argpartition", (9,))
    for trial, ordered in ((values, np.sort(values.x)), (places, np.argsort(places.x))):
        assert trial.fault(ordered[[3, 1, 2, 0, 4, 8, 7, 5, 6]]) is None
        assert "wrong side" in trial.fault(ordered[[0, 1, 2, 4, 3, 5, 6, 7, 8]])
    assert "not those of the data" in values.fault(np.zeros(9, "float32"))


def test_unique_values_may_come_in_any_order():
    trial = Trial("unique_all")
    values, first, inverse, counts = trial.right
    assert trial.fault(values[::-1], first[::-1], len(values) - 1 - inverse, counts[::-1]) is None
    assert trial.fault(values[::-1], first[::-1], inverse, counts[::-1])


SIGNS = np.float32([1, -1, -1, 1, -1])


def test_singular_vectors_may_change_sign_in_pairs():
    trial = Trial("linalg.svd", (7, 5))
    u, s, vh = trial.right
    assert trial.fault(u * SIGNS, s, vh * SIGNS[:, None]) is None
    assert "not the matrix" in trial.fault(u * SIGNS, s, vh)
    assert "not the matrix" in trial.fault(u, s, vh.T)
    assert "orthonormal" in trial.fault(u * 2, s, vh / 2)
    assert "singular values" in trial.fault(u[:, ::-1], s[::-1], vh[::-1])


def test_qr_may_change_sign_in_pairs():
    trial = Trial("linalg.qr", (5, 5))
    q, r = trial.right
    assert trial.fault(q * SIGNS, r * SIGNS[:, None]) is None
    assert "triangular" in trial.fault(np.eye(5, dtype="float32"), trial.x)
    assert "orthonormal" in trial.fault(trial.x, np.eye(5, dtype="float32"))


def test_eigenpairs_may_come_in_any_order_and_phase():
    trial = Trial("linalg.eig", (5, 5))
    values, vectors = (array.astype("complex64") for array in trial.right)
    assert trial.fault(values[::-1], vectors[:, ::-1] * np.complex64(1j)) is None
    assert "A @ V" in trial.fault(values[::-1], vectors)
    assert "lengths" in trial.fault(values, 0 * vectors)
    assert "nearest match" in trial.fault(values[[0] * 5], vectors[:, [0] * 5])
    trial = Trial("linalg.eigh", (5, 5))
    values, vectors = trial.right
    assert trial.fault(values, vectors * SIGNS) is None
    assert "A @ V" in trial.fault(values, vectors.T)


def test_no_distribution_passes_for_another():
    same = [{"random", "random_sample", "ranf", "sample", "rand"}, {"randn", "standard_normal"}]
    same.append({"randint", "choice"})
    trials = [Trial(case.operator) for case in coverage_cases(["random"])]
    draws = {t.case.operator[7:]: t.right[0] for t in trials if t.right[0].shape == (128, 128)}
    references = {trial.case.operator[7:]: trial.reference for trial in trials}
    confused = [
        (name, other)
        for name, other in itertools.permutations(draws, 2)
        if not any({name, other} <= group for group in same)
        and references[name].judge([draws[other]]).fault is None
    ]
    assert confused == []


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda draws: 1.15 * draws, "of draws are at most"),
        (lambda draws: draws + 0.15, "of draws are at most"),
        (lambda draws: np.sort(draws), "not independent"),
        (lambda draws: np.tile(draws[:64], (2, 1)), "the same"),
        (lambda draws: np.where(draws == draws.max(), np.inf, draws), "cannot be drawn"),
    ],
)
def test_spoiled_draws_are_caught(spoil, fault):
    draws = np.random.default_rng(5).standard_normal((128, 128))
    trial = Trial("random.standard_normal")
    assert trial.fault(draws) is None
    assert fault in trial.fault(spoil(draws))


def test_counts_may_be_held_in_floats_if_they_are_whole():
    trial, draws = Trial("random.poisson"), np.random.default_rng(5).poisson(4, (128, 128))
    assert trial.fault(draws.astype("float32")) is None
    assert trial.fault(draws + 0.5)


@pytest.mark.parametrize("name", ["multivariate_normal", "multinomial", "dirichlet"])
def test_columns_must_vary_together(name):
    trial = Trial(name)
    assert trial.fault(np.random.default_rng(0).permuted(trial.right[0], axis=0))


def test_a_shuffle_must_shuffle():
    trial = Trial("shuffle")
    for lazy in (trial.x, trial.x[::-1], np.roll(trial.x, 5000)):
        assert "not random" in trial.fault(lazy)


GRADIENTS = {
    "exp": lambda x, c: [c * np.exp(x)],
    "abs": lambda x, c: [c * np.sign(x)],
    "sum": lambda x, c: [np.full_like(x, c)],
    "max": lambda x, c: [c * (x == x.max()) / np.sum(x == x.max(), dtype=x.dtype)],
    "multiply": lambda x, y, c: [c * y, c * x],
    "matmul": lambda x, y, c: [c @ y.T, x.T @ c],
    "activation": lambda x, c: [c * (x > 0)],
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_are_judged(name, dtype):
    trial = Trial(name, (40, 30), dtype=dtype, mode="backward")
    *others, last = GRADIENTS[name](*trial.inputs)
    assert trial.fault(*others, last) is None
    error = {"float16": 0.2, "float32": 0.01, "float64": 1e-4}[dtype]
    assert "finite differences" in trial.fault(*others, last * (1 + error))
    assert "outputs, expected" in trial.fault(*others)


def test_one_wrong_element_of_a_large_gradient_is_caught():
    trial = Trial("sin", (256, 256), mode="backward")
    gradient = trial.inputs[1] * np.cos(trial.x)
    assert trial.fault(gradient) is None
    gradient[17, 33] += 1
    assert trial.fault(gradient)


def test_a_tie_may_send_its_gradient_either_way():
    inputs = [np.float32([1, 3, 3]), np.float32(1)]
    reference = Reference(make_case("max", [(3,)], mode="backward"), inputs)
    for gradient in ([0, 1, 0], [0, 0, 1], [0, 0.5, 0.5]):
        assert reference.judge([np.float32(gradient)]).fault is None


def test_no_gradient_judge_takes_ones_or_zeros_for_the_answer():
    flat = {"sign", "ceil", "floor", "trunc", "fix", "rint", "round", "around"}
    for case in select(["all"], shapes=["6x6"], mode="backward").cases:
        inputs = make_inputs(case, 0)
        reference = Reference(case, inputs)
        operands = [inputs[index] for index in call_spec(case)["differentiate"]]
        assert reference.judge([np.ones_like(array) for array in operands]).fault, case.key
        zeros = reference.judge([np.zeros_like(array) for array in operands])
        assert (zeros.fault is None) == (case.operator in flat), case.key


def test_compare_judges_a_users_function():
    expected = [np.float64([1, np.nan, np.inf]), np.int64([1, 2])]
    assert compare(expected, expected, "float64") == Verdict()
    narrowed = [np.float32([1 + 1e-7, np.nan, np.inf]), np.int32([1, 2])]
    assert compare(expected, narrowed, "float64") == Verdict(None, ("narrowed",))
    assert "output 1" in compare(expected, [np.float64([1, 0, 0]), expected[1]], "float64").fault
    assert "output 2" in compare(expected, [expected[0], np.int64([1, 3])], "float64").fault
    assert "1 outputs" in compare(expected, expected[:1], "float64").fault
    assert compare([np.empty(0)], [np.empty(0)], "float32") == Verdict()
