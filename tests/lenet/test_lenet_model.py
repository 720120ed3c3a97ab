import numpy as np
import pytest

from labkit import LabkitError, data, graph, views
from labkit.graph.gpu import GpuSession
from labkit.models import lenet


def accuracy(edition):
    with graph.Session(lenet.inference_graph(edition.weights)) as session:
        parts = [session.run("logits", lenet.feeds(images)) for images in np.split(edition.test.images, 10)]
    return np.mean(np.concatenate(parts).argmax(axis=1) == edition.test.labels)


def assert_infers_as_tensorflow_does(edition, count):
    digits, frozen = edition.test[:count], lenet.inference_graph(edition.weights)
    session, feeds = GpuSession(frozen), lenet.feeds(digits.images)
    logits, found = session.run(["logits", "probabilities"], feeds)
    np.testing.assert_allclose(logits, graph.Session(frozen).run("logits", feeds), atol=1e-4)
    assert {step.placement for step in session.timeline.nodes} == {"gpu", "pcie"}
    return session, found


def test_the_builtin_edition_infers_as_tensorflow_does_with_or_without_the_graph():
    edition = lenet.edition()
    assert "generated" in repr(edition) and accuracy(edition) >= 0.97
    session, found = assert_infers_as_tensorflow_does(edition, 3)
    direct = lenet.infer(edition.weights, edition.test.images[:3])
    np.testing.assert_array_equal(direct.probabilities, found)
    assert [each.cycles for each in direct.launches] == [each.cycles for each in session.timeline.launches]
    assert "image 2: 2, not 7" in views.digits(edition.test.images[:3], found, [0, 1, 7]).text.splitlines()[2]


def test_the_full_edition_reads_mnist(real_data):
    edition = lenet.edition("full")
    assert (len(edition.test), len(edition.training)) == (10_000, 5_000)
    assert edition.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert accuracy(edition) >= 0.97
    assert_infers_as_tensorflow_does(edition, 5)


@pytest.mark.slow
def test_the_simulator_itself_reads_97_percent_of_mnist(real_data):
    edition = lenet.edition("full")
    digits = edition.test[:500]
    found = [lenet.infer(edition.weights, images).probabilities for images in np.split(digits.images, 10)]
    assert np.mean(np.concatenate(found).argmax(axis=1) == digits.labels) >= 0.97


def test_without_its_files_the_full_edition_says_what_to_fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_DATA", str(tmp_path))
    with pytest.raises(data.MissingDataError, match="labkit data fetch mnist"):
        lenet.edition("full")


def test_gradients_and_new_weights_are_tensorflows_and_the_loss_falls():
    definition, digits = lenet.training_graph(lenet.initial_weights()), lenet.generated(2, seed=5)
    feeds, sessions = (
        lenet.feeds(digits.images, digits.labels, 0.01),
        (GpuSession(definition), graph.Session(definition)),
    )
    results = []
    for session in sessions:
        session.run("initialise", {})
        gradients = session.run([*lenet.GRADIENTS, "train"], feeds)
        results.append([*gradients, *session.run([*lenet.WEIGHTS, "loss"], feeds)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    before, after = results[0][len(lenet.GRADIENTS)], results[0][-1]
    assert after < before
    assert f"from {before:.3g} to {after:.3g} in 2 steps" in views.losses({"run": [before, after]}).text


def test_images_give_the_same_feed_however_they_are_held():
    images = lenet.generated(2, seed=0).images
    for other in (images.tolist(), images / 255, images[..., None], np.asfortranarray(images)):
        np.testing.assert_allclose(lenet.feeds(other)["images"], lenet.feeds(images)["images"], rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.zeros((32, 32)),), "28 x 28"),
        ((np.zeros((0, 28, 28)),), "one or more"),
        ((np.full((28, 28), 255.0),), "from 0 to 1,"),
        ((np.full((28, 28), np.nan),), "from 0 to 1,"),
        ((np.zeros((2, 28, 28)), [1]), "one label"),
        ((np.zeros((28, 28)), 10), "from 0 to 9"),
    ],
)
def test_bad_images_and_labels_are_refused(arguments, words):
    with pytest.raises(LabkitError, match=words):
        lenet.feeds(*arguments)
