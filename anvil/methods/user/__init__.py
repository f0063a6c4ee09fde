"""A user's own torch module or function, as a method. Only the other files here run it."""

from anvil.errors import AnvilError
from anvil.methods import METHODS, Method
from anvil.models.networks import Network
from anvil.models.user import UserModule
from anvil.system.usercode.references import METHOD_PLUGINS, Reference, parse_reference


def method_reference(text: str) -> Reference | None:
    """The user's code that this word of `--methods` names. A built-in method comes first."""
    if text.strip().lower().partition(":")[0] in METHODS:
        return None
    found = parse_reference(text, METHOD_PLUGINS)
    if found and found.name in METHODS:
        raise AnvilError(f"{found.name} is a built-in method's name. {found.renaming_advice()}")
    return found


def user_method(user: UserModule) -> Method:
    name = user.reference.name
    network = Network(
        name,
        str(user.reference),
        user.pad_multiple,
        user.pad_fill,
        takes_time=user.takes_time,
        warps=user.warps,
        user=user,
    )
    return Method(name, network)
