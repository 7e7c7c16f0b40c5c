"""Read the data of `fit --from`, and refuse what doesn't go with the earlier run."""

import numpy as np

from tfgalve.data.labelled import Dataset
from tfgalve.data.sources.class_indices import index_labels
from tfgalve.data.sources.reading import read_dataset
from tfgalve.data.sources.source import Source
from tfgalve.errors import BadInput
from tfgalve.run.folder import Run


def read_again(source: Source, earlier: Run) -> Dataset:
    """At the earlier run's size. Its classes keep their numbers, and new ones come after them."""
    parent_classes = earlier.class_names
    labels = index_labels(source, parent_classes, allow_new_classes=True)
    used_indices = np.unique(np.concatenate([*labels.indices.values()]))
    data_classes = [labels.class_names[index] for index in used_indices]
    declared_classes = {*data_classes, *(source.class_names or ())}
    if missing_classes := [name for name in parent_classes if name not in declared_classes]:
        raise BadInput(
            f"{earlier.folder} has classes that the data lacks: {missing_classes[:10]}. The "
            f"data's are {data_classes[:20]}. Give the old images too, under the same class "
            "names, or fit without --from."
        )
    return read_dataset(
        source, earlier.shape, parent_classes, earlier.bit_depth, allow_new_classes=True
    )
