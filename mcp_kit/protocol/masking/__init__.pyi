from .known_values import find_named_secrets as find_named_secrets
from .known_values import register_secret as register_secret
from .masker import Masker as Masker
from .names import is_secret_name as is_secret_name
from .spans import MASK_PATTERN as MASK_PATTERN
