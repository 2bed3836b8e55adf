import numpy as np

from nl_plugins.data.csv_table import Csv
from nl_plugins.data.free_text import fitted_topics


def test_topics_do_not_depend_on_the_order_of_sums():
    """Another CPU sums in another order, and a resumed run's checksum covers the topics."""
    words = np.random.default_rng(0).zipf(1.3, (600, 12)) % 150
    texts = [" ".join(f"word{number}" for number in row) for row in words]
    source = Csv(path="texts.csv")
    forward, backward = (
        fitted_topics(each, source.weakest_topic, source.topic_dtype) for each in (texts, texts[::-1])
    )
    assert forward == backward
