"""Loss functions, callbacks, L-BFGS and Levenberg–Marquardt."""

import tracemalloc

import numpy as np
import pytest
import torch
from designs import DESIGNS, Reference, build
from support import assert_close, numbers, run_python
from threadpoolctl import threadpool_limits

import hyperkernels as hk
from hyperkernels import Conv
from hyperkernels.networks.training import whole_data

pytestmark = pytest.mark.filterwarnings("ignore::hyperkernels.NoProgressWarning")
whole_steps = pytest.mark.parametrize("optimizer", ["lbfgs", "lm"])
any_optimizer = pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "lm"])


def squared(outputs, targets):
    errors = outputs - targets
    return np.mean(abs(errors) ** 2), 2 * errors / errors.size


def absolute(outputs, targets):
    errors = outputs - targets
    return abs(errors).mean(), np.sign(errors) / errors.size


def small(algebra="complex", sizes=(3, 8, 1), f="amplitude_tanh", seed=0, **options):
    return hk.Network.mlp(algebra, sizes, f, seed=seed, **options)


def problem(rng, count=500, algebra="complex", dtype=np.float32):
    x = numbers(rng, algebra, (count, 3), dtype)
    return x, small(algebra, (3, 2, 1), seed=5, dtype=dtype)(x)[:, 0]


def weights_of(net):
    return np.concatenate([hk.parts(layer.weight).ravel() for layer in net.layers])


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lbfgs"])
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_our_own_loss_as_a_function_trains_alike(simd, rng, optimizer, scale):
    x, y = problem(rng, 333, dtype=np.float64)
    nets, options = [small(dtype=float), small(dtype=float)], {"epochs": 4, "validation": 0.3}
    first, second = (
        net.fit(x, scale * y, loss=loss, optimizer=optimizer, seed=0, **options)
        for net, loss in zip(nets, (None, squared), strict=True)
    )
    assert_close(second.loss, first.loss, factor=1e4)
    assert_close(second.validation_loss, first.validation_loss, factor=1e4)
    assert_close(weights_of(nets[1]), weights_of(nets[0]), factor=1e5)


@pytest.mark.parametrize("design", ["conv", "batch_norm", "product"])
def test_gradients_take_a_loss_function(rng, design):
    net = build(design, "complex", float)
    x, y = numbers(rng, "complex", (700, *net.inputs)), numbers(rng, "complex", (700, 3))
    ours, theirs = (net.gradients(x, y, loss=loss, training=True) for loss in (None, squared))
    assert ours[0] == pytest.approx(theirs[0])
    assert_close(theirs[1][0].weight, ours[1][0].weight, factor=1000)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_absolute_error_ignores_outliers_in_any_units(rng, scale):
    x, y = problem(rng, algebra="real")
    spoilt, net = y + 5 * (np.arange(len(y)) % 20 == 0), small("real")
    history = net.fit(x, scale * spoilt, loss=absolute, seed=0)
    assert history.loss[-1] == pytest.approx(0.25 * scale, rel=0.1)
    assert abs(net.predict(x) / scale - y).mean() < 0.02


def test_a_loss_function_gets_labels_as_indices(rng):
    def hinge(outputs, labels):
        gaps = np.maximum(1 - outputs.real * (signs := 2 * np.eye(2)[labels] - 1), 0)
        return gaps.mean(), -signs * (gaps > 0) / gaps.size

    x, y = problem(rng)
    labels, net = np.where(y.real > 0, "up", "down"), small(sizes=(3, 8, 2))
    net.fit(x, labels, loss=hinge, seed=0)
    assert np.mean(net.predict(x) == labels) > 0.95


@pytest.mark.parametrize(
    "loss, message",
    [
        (lambda a, b: (1.0, (a - b)[:, None]), r"shape \(64,\), got \(64, 1\)"),
        (lambda a, b: (1.0, 0.0), r"shape \(64,\), got \(\)"),
        (lambda a, b: (abs(a - b), a - b), "batch's mean"),
        (lambda a, b: (1j, a - b), "must be real"),
        (lambda a, b: 1.0, r"\(value, gradient\)"),
        (lambda a, b: (1.0, a * np.nan), "diverged"),
    ],
)
def test_a_wrong_answer_from_the_loss_changes_no_weight(rng, loss, message):
    net = small()
    before = weights_of(net)
    with pytest.raises((TypeError, ValueError), match=message):
        net.fit(*problem(rng), loss=loss, standardize=False)
    assert np.array_equal(weights_of(net), before)


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_in_the_loss_keeps_the_last_step(rng, optimizer, error):
    (x, y), net, seen = problem(rng), small(), []

    def failing(outputs, targets):
        if len(seen) == 3:
            raise error
        return squared(outputs, targets)

    with pytest.raises(error):
        net.fit(x, y, loss=failing, optimizer=optimizer, callback=lambda *_: seen.append(net(x)))
    assert np.array_equal(net(x), seen[-1]) and not np.array_equal(seen[-1], seen[-2])


@any_optimizer
def test_a_callback_sees_each_epoch_and_can_stop_or_fail(rng, optimizer):
    (x, y), nets, seen = problem(rng), [small() for _ in "abc"], []

    def watch(epoch, history):
        assert len(history.loss) == len(history.validation_loss) == epoch + 1
        seen.append(squared(nets[0].predict(x[:50]), y[:50])[0])
        return epoch == 4

    options = {"optimizer": optimizer, "validation": (x[:50], y[:50]), "seed": 0}
    history = nets[0].fit(x, y, callback=watch, **options)
    np.testing.assert_allclose(history.validation_loss, seen, 1e-3)
    with pytest.raises(ZeroDivisionError):
        nets[1].fit(x, y, callback=lambda epoch, _: 1 / (4 - epoch) < 0, **options)
    assert len(seen) == 5 and np.array_equal(nets[0](x), nets[1](x))
    assert np.array_equal(nets[2].fit(x, y, **options).loss[:5], history.loss)


def assert_steps_by_pytorchs_jacobian(rng, net, x):
    """The first step that lowers the loss, of those that the optimiser tries."""
    y, weights = numbers(rng, net.algebra, net(x).shape), rng.integers(0, 3, len(x)) + 0.0
    weights[0], reference = 1, Reference(net)
    errors = reference(torch.tensor(hk.parts(x))) - torch.tensor(hk.parts(y))
    roots = torch.tensor(weights).sqrt().reshape(-1, *[1] * (errors.ndim - 1))
    held = [(layer, *item) for layer, own in reference.parameters.items() for item in own.items()]
    held, residuals = [each for each in held if each[0].trainable], (errors * roots).flatten()
    eye, tensors = torch.eye(len(residuals), dtype=torch.float64), [each[2] for each in held]
    rows = torch.autograd.grad(residuals, tensors, eye, is_grads_batched=True)
    jacobian = torch.cat([row.flatten(1) for row in rows], 1).numpy()
    net.fit(x, y, optimizer="lm", epochs=1, sample_weight=weights, standardize=False)
    step = np.concatenate(
        [(t.detach().numpy() - hk.parts(getattr(layer, k))).ravel() for layer, k, t in held]
    )
    curvature, slope = jacobian.T @ jacobian, jacobian.T @ residuals.detach().numpy()
    damping = (slope - curvature @ step) @ step / (step @ step)
    assert_close(curvature @ step + damping * step, slope, factor=1e5)
    steps = np.log(damping / curvature.diagonal().max() / whole_data._FIRST_DAMPING) / np.log(3)
    assert steps == pytest.approx(round(steps), abs=1e-6)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "quaternion"])
def test_lm_has_pytorchs_jacobian_through_every_layer(simd, rng, design, algebra):
    net = build(design, algebra, float)
    for layer in net.layers:
        layer.trainable = not isinstance(layer, hk.BatchNorm)
    assert_steps_by_pytorchs_jacobian(rng, net, numbers(rng, algebra, (11, *net.inputs)))


@pytest.mark.parametrize("shape", [(2, 30), (2, 6, 7)])
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_lm_has_pytorchs_jacobian_at_every_position(simd, rng, algebra, shape):
    bent = [Conv(4, None, "modrelu", kernel=2, groups=2, fill=0.3), Conv(2, kernel=3, dilation=2)]
    frozen = Conv(1, None, "split_tanh", kernel=2, stride=2, trainable=False)
    layers = [hk.Sum([Conv(2, False, kernel=1)], bent, []), frozen]
    net = hk.Network(layers, algebra=algebra, inputs=shape, dtype=float, seed=0)
    assert_steps_by_pytorchs_jacobian(rng, net, numbers(rng, algebra, (9, *shape)))


@pytest.mark.parametrize(
    "algebra, f",
    [("complex", "amplitude_tanh"), ("hyperbolic", "tanh"), ("quaternion", lambda z: z * abs(z))],
)
def test_lm_gets_below_minus_100_db_without_noise(simd, rng, algebra, f):
    options = {"f": f, "dtype": float, "normalize": False}
    x = numbers(rng, algebra, (3000, 3), scale=0.5)
    y, net = small(algebra, (3, 2, 1), seed=5, **options)(x), small(algebra, (3, 6, 1), **options)
    net.fit(x, y, optimizer="lm")
    assert np.sum(hk.parts(net(x) - y) ** 2) < 1e-10 * np.sum(hk.parts(y) ** 2)


@whole_steps
def test_a_linear_layer_reaches_weighted_ridge_regression(rng, optimizer):
    x, y = numbers(rng, "complex", (900, 4)), numbers(rng, "complex", (900,))
    x[1:, 0], weights = 0, rng.integers(1, 4, 900)  # most shares of the samples lack this column
    net = hk.Network([hk.Dropout(0.5), hk.Dense(np.zeros((1, 4), complex), False)])
    history = net.fit(x, y, optimizer=optimizer, sample_weight=weights, weight_decay=0.1)
    weighted = x.conj().T * weights / weights.sum()
    wanted = np.linalg.solve(weighted @ x + 0.05 * np.eye(4), weighted @ y)
    np.testing.assert_allclose(net.layers[1].weight[0], wanted, atol=1e-7)
    assert history.loss[-1] == pytest.approx(np.average(abs(x @ wanted - y) ** 2, weights=weights))


@whole_steps
@pytest.mark.parametrize("scale, offset", [(1e-6, 0), (1e6, 1e8)])
def test_units_do_not_matter(rng, optimizer, scale, offset):
    (x, y), net = problem(rng), small()
    net.fit(x * scale + offset, y / scale, optimizer=optimizer)
    assert squared(net.predict(x * scale + offset) * scale, y)[0] < 1e-3 * np.var(y)


@whole_steps
def test_threads_change_no_bit(rng, optimizer):
    (x, y), results = problem(rng, 3000), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            results.append(small(sizes=(3, 30, 1)).fit(x, y, optimizer=optimizer, epochs=8).loss)
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


def test_lbfgs_classifies_through_a_batch_norm(rng):
    net, x = build("batch_norm", "complex"), numbers(rng, "complex", (700, 4))
    history = net.fit(x, x.real[:, :3].argmax(1), optimizer="lbfgs", validation=0.2, seed=0)
    assert history.validation_loss.min() < 0.3
    assert np.mean(net.predict(x) == x.real[:, :3].argmax(1)) > 0.95


def test_lms_memory_does_not_grow_with_the_samples(rng, monkeypatch):
    monkeypatch.setattr(whole_data, "_LEAST_SAMPLES", 10**9)
    peaks = []
    for count in (20_000, 20_000, 200_000):
        x, y = problem(rng, count)
        tracemalloc.start()
        small().fit(x, y, optimizer="lm", epochs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    "net, options, message",
    [
        (small(sizes=(3, 400, 1)), {}, '3,000 real parameters.*4,002.*"lbfgs"'),
        (small(), {"loss": squared}, '"lbfgs" for a loss function'),
        (small(), {"learning_rate": 0.1}, "takes no learning_rate"),
        (hk.Network([small(), hk.BatchNorm()]), {}, "BatchNorm: freeze it"),
        (small(), {"loss": squared, "sample_weight": np.ones(500)}, "cannot be combined"),
    ],
)
def test_lm_refuses_what_it_cannot_do(rng, net, options, message):
    with pytest.raises(ValueError, match=message):
        net.fit(*problem(rng), optimizer="lm", **options)


@pytest.mark.parametrize(
    "optimizer, layers, shape",
    [
        ("lm", "hk.Dense(13, activation='tanh'), hk.Dense(200)", (20000, 12)),
        ("lm", "hk.Conv(40, None, 'tanh', kernel=31), hk.Conv(1, kernel=31)", (1, 1, 10**6)),
        ("lbfgs", "hk.Dense(2000, activation='tanh'), hk.Dense(2000)", (9000, 12)),
    ],
)
def test_ctrl_c_is_answered_within_half_a_second(optimizer, layers, shape):
    """Time is the process's own, so load cannot matter."""
    code = f"""
        import signal, time, numpy as np, scipy.optimize, hyperkernels as hk
        x = np.random.default_rng(0).standard_normal({shape}, "f4")
        net = hk.Network([{layers}], inputs=x.shape[1:], seed=0)
        y = np.sin(net(x))
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 1)
        start = time.process_time()
        try:
            net.fit(x, y, optimizer={optimizer!r})
        except KeyboardInterrupt:
            print(time.process_time() - start - 1)
        assert np.isfinite(net(x[:2])).all()
    """
    assert float(run_python(code, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")) < 0.5


def signal_network(shape):
    layers = [Conv(3, None, "split_tanh", kernel=4), hk.AvgPool(2), Conv(1, kernel=3)]
    return hk.Network(layers, algebra="complex", inputs=shape, dtype=float, seed=0)


@pytest.mark.parametrize("shape", [(2, 5001), (1, 201, 190)])
def test_a_few_long_samples_have_pytorchs_gradient(simd, rng, shape):
    net, x = signal_network(shape), numbers(rng, "complex", (2, *shape))
    y, reference = rng.standard_normal(net(x).shape), Reference(net)
    errors = torch.view_as_complex(
        reference(torch.tensor(hk.parts(x))).contiguous()
    ) - torch.tensor(y)
    wanted = errors.abs().square().flatten(1).mean(1) @ torch.tensor([0.25, 0.75]).double()
    wanted.backward()
    loss, gradients = net.gradients(x, y, sample_weight=[1, 3])
    assert loss == pytest.approx(wanted.item(), rel=1e-12)
    for gradient, held in zip(gradients, reference.parameters.values(), strict=True):
        assert_close(gradient.weight, held["weight"].grad.numpy(), factor=2000)


@any_optimizer
def test_one_long_signal_is_fitted_and_validated_on_a_shorter_one(rng, optimizer):
    x, held = (numbers(rng, "complex", (1, 1, n)) for n in (3000, 700))
    teacher = hk.Network([Conv(numbers(rng, "complex", (1, 1, 3)), 2)])
    net = hk.Network([Conv(1, kernel=3)], algebra="complex", inputs=(1, 9), dtype=float, seed=0)
    history = net.fit(x, teacher(x), optimizer=optimizer, validation=(held, teacher(held)))
    error = squared(net(held), teacher(held))[0]
    assert error < 1e-4 and history.validation_loss.min() == pytest.approx(error, abs=1e-12)


@pytest.mark.parametrize("ahead", [0, 2, 3])
def test_a_delay_line_looks_ahead(ahead):
    padded = np.pad(np.arange(1.0, 7), 4)
    wanted = [[padded[4 + n + ahead - k] for k in range(4)] for n in range(6)]
    assert hk.delay_line(np.arange(1.0, 7), 4, ahead).tolist() == wanted
    with pytest.raises(ValueError, match="ahead"):
        hk.delay_line([1.0], 4, ahead=4)
