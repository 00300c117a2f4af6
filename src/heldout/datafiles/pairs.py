"""Compare a training set with a test set, of whichever kind they are."""

from heldout.datafiles.comparison import ColumnRoles, Comparison
from heldout.datafiles.inputs import DataInput, ImageInput, TableInput, UnreadableData


def compare_inputs(train: DataInput, test: DataInput, roles: ColumnRoles, example_count: int) -> Comparison:
    """Raises UnreadableData. PyArrow is imported only for a table, and Pillow only for images."""
    sides, firsts = [train, test], []
    for index, side in enumerate(sides):
        if isinstance(side, TableInput):
            from heldout.datafiles.batches import find_image_column, read_first_columns

            firsts.append(read_first_columns(side))
            sides[index] = find_image_column(side, firsts[-1], roles.label) or side
    match sides:
        case [TableInput() as train_table, TableInput() as test_table]:
            from heldout.datafiles.table_comparison import compare_tables

            return compare_tables((train_table, test_table), (firsts[0], firsts[1]), roles, example_count)
        case [ImageInput() as train_images, ImageInput() as test_images]:
            from heldout.datafiles.image_comparison import compare_images

            return compare_images((train_images, test_images), roles, example_count)
    raise UnreadableData(
        test.path,
        f"images cannot be compared with a table, and only one of this and {train.path} holds images",
    )
