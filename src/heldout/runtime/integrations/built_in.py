"""The integrations that are part of heldout. skorch needs none of its own: it is scikit-learn around PyTorch."""

from heldout.runtime.integrations.networks.integration import NetworkIntegration
from heldout.runtime.integrations.plain_models import PlainModelIntegration
from heldout.runtime.integrations.scikit_learn import ScikitLearnIntegration

BUILT_IN = (
    ScikitLearnIntegration(),
    PlainModelIntegration(),
    NetworkIntegration("torch", {"torch": "torch_probes.probe_torch"}),
    NetworkIntegration("safetensors", {"safetensors.torch": "torch_probes.probe_safetensors"}),
    NetworkIntegration("accelerate", {"accelerate.utils.operations": "torch_probes.probe_accelerate"}),
    NetworkIntegration(
        "lightning",
        dict.fromkeys(
            ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"),
            "trainers.probe_lightning",
        ),
    ),
    NetworkIntegration("transformers", {"transformers.trainer": "trainers.probe_transformers"}),
    NetworkIntegration("datasets", {"datasets.arrow_dataset": "arrow_datasets.probe_datasets"}),
    NetworkIntegration("keras", {"keras.src.models.model": "keras_models.probe_keras"}),
    NetworkIntegration(
        "tensorflow", {"tensorflow.python.data.ops.dataset_ops": "keras_models.probe_tf_data"}
    ),
)
