"""The handlers by qualified name. They import NumPy, so each is imported only at its first call."""

from enum import StrEnum


class Handler(StrEnum):
    FIT = f"{__package__}.fit_handlers.handle_fit"
    TRAIN = f"{__package__}.fit_handlers.handle_train"
    CROSS_VALIDATE = f"{__package__}.fit_handlers.handle_cross_validate"
    TRANSFORMER_FUNCTION = f"{__package__}.fit_handlers.handle_transformer_function"
    SPLIT = f"{__package__}.row_handlers.handle_split"
    FOLDS = f"{__package__}.row_handlers.handle_folds"
    RESAMPLE = f"{__package__}.row_handlers.handle_resample"
    SHUFFLE = f"{__package__}.row_handlers.handle_shuffle"
    FIT_RESAMPLE = f"{__package__}.row_handlers.handle_fit_resample"
    DATASET = f"{__package__}.row_handlers.handle_dataset"
    COLUMN_SELECTION = f"{__package__}.declaration_handlers.handle_column_selection"
    DECLARE = f"{__package__}.declaration_handlers.handle_declare"
    PREDICT_OR_TRANSFORM = f"{__package__}.evaluation_handlers.handle_predict_or_transform"
    SCORE = f"{__package__}.evaluation_handlers.handle_score"
    METRIC = f"{__package__}.evaluation_handlers.handle_metric"
    UNRECORDED = f"{__package__}.evaluation_handlers.handle_unrecorded"
