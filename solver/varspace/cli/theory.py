"""`varspace trained`, `varspace rademacher`, `varspace entropy` and `varspace residual`."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from varspace.cli import console, options
from varspace.common import checks, limits
from varspace.common.errors import InputError
from varspace.common.settings import PROOFS
from varspace.model.activations.activation import ACTIVATIONS
from varspace.model.network.network import names_of
from varspace.model.weights import KINDS, Ball
from varspace.results.outcome import figures
from varspace.tables import Points, roles, select_inputs

_RESIDUAL_FLAGS = {
    "a": "bounds on the spectral norms of A, one per block or one for all",
    "b": "the same for B",
    "frobenius_a": "bounds on the Frobenius norms of A",
    "frobenius_b": "the same for B",
}


def register(subparsers: options.Subparsers) -> None:
    for name, run, add_flags, summary in (
        ("trained", _trained, _trained_flags, "compare a trained network with the least norm"),
        ("rademacher", _rademacher, _rademacher_flags, "the Rademacher complexity of B_L on data"),
        ("entropy", _entropy, _entropy_flags, "bounds on the metric entropy of B_L on a box"),
        ("residual", _residual, _residual_flags, "a generalisation bound for residual networks"),
    ):
        parser = options.add_command(subparsers, name, run, summary)
        add_flags(parser)
        parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _add_fixed_sets(group: Any) -> None:
    """W and B where there are no data to read them off."""
    add = group.add_argument
    add("--weights", choices=KINDS, default="l2", help="the set W; joint holds w and b together")
    add("--radius", type=float, default=1.0, metavar="R", help="the radius of W (default: 1)")
    add("--bias", type=options.number_list, metavar="LOW,HIGH", help="B (default: -1,1)")


def _trained_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="an .npz file: arrays W1, b1, …, a state dict or an export")
    parser.epilog = "Without --y or a loss, the targets are the network's own values."
    options.add_data(parser)
    group = parser.add_argument_group("class of networks")
    add = group.add_argument
    names = (*ACTIVATIONS, "hardtanh", "relu6")
    add("--activation", choices=names, metavar="NAME", help=", ".join(names))
    options.add_activation_parameters(group)
    add("--centred", action="store_true", help="sigmoid or softplus was trained with σ(0) = 0")
    _add_fixed_sets(group)
    options.add_free(group)
    options.add_loss(parser)
    options.add_effort(parser)
    parser.add_argument("--out", metavar="FILE", help="save the fit of least norm as JSON")


def _trained(args: Namespace) -> None:
    from varspace import theory

    sigma = args.activation
    loss = options.loss(args)
    if sigma in ACTIVATIONS:
        sigma = options.activation(args)
    elif given := options.activation_parameters(args):
        raise InputError(f"--{min(given)} needs an --activation that takes it; leave it out")
    options.check_outputs(args.out, inputs=[args.model, args.data])
    trained = theory.import_network(
        args.model,
        activation=sigma,
        centred=args.centred,
        weights=Ball(args.weights, args.radius),
        bias=args.bias,
        free=args.free,
    )
    args.x = args.x or names_of(trained.network)
    has_labels = loss is not None or any(map(vars(args).get, ("y", "ties", "sample_weight")))
    data = _labelled(args) if has_labels else _points(args, len(trained.network.linear))
    labels: dict[str, Any] = {name: getattr(data, name, None) for name in ("y", "sample_weight")}
    with console.rows_as_lines(data):
        result = theory.compare_with_minimum(
            trained, data.X, loss=loss, **labels, **options.effort(args)
        )
    if args.out is not None:
        result.fit.save(args.out)
    document = {
        **_named(trained, "path_norm", "product_norm", "widths", "constant_neurons"),
        "costs": {name: _named(cost, "value", "bound") for name, cost in trained.costs.items()},
        "compressed": _named(result.compressed, "norm", "widths"),
        **_named(result, "compression_error", "objective", "violation", "excess"),
        "fit": figures(result.fit),
    }
    _show(args, document, trained, result)


def _rademacher_flags(parser: ArgumentParser) -> None:
    options.add_data(parser, target=False)
    options.add_network_class(parser, free=False)
    add = parser.add_argument_group("effort").add_argument
    add("--samples", type=int, metavar="N", help="the number of sign vectors (default: 200)")
    add("--seed", type=int, metavar="N", help="the seed of signs and search (default: 0)")
    add("--proof", choices=PROOFS, help="auto proves the highest atoms when that is quick")
    add("--tol", type=float, metavar="GAP", help="the gap that counts as proven (default: 1e-6)")
    add("--time-limit", type=float, metavar="SECONDS", help="for all signs (default: 60), or inf")


def _rademacher(args: Namespace) -> None:
    from varspace import theory

    effort = _named(args, "samples", "seed", "proof", "tol", "time_limit")
    given = {name: value for name, value in effort.items() if value is not None}
    data = _points(args)
    with console.rows_as_lines(data):
        result = theory.rademacher(data.X, **options.network_class(args), **given)
    document = _named(
        result,
        "estimate",
        "standard_error",
        "bound",
        "range_bound",
        "exact",
        "enumerated",
        "stopped",
        "n",
        "depth",
    )
    _show(args, document | {"activation": str(result.activation)}, result)


def _entropy_flags(parser: ArgumentParser) -> None:
    numbers = options.number_list
    add = parser.add_argument_group("distance and domain").add_argument
    add(
        "--eps", type=numbers, required=True, metavar="LIST", help="the distances ε, as in 0.1,0.01"
    )
    add("--ord", type=float, default=2.0, metavar="P", help="of Lᵖ, from 1 to inf (default: 2)")
    add(
        "--box",
        type=numbers,
        action="append",
        metavar="LOW,HIGH",
        help="once for all inputs, or once for each (default: -1,1)",
    )
    add("--d", type=int, metavar="D", help="the number of inputs (default: one for each --box)")
    group = parser.add_argument_group("class of networks")
    options.add_activation(group)
    group.add_argument(
        "--depth", type=numbers, default=[2.0], metavar="LIST", help="the depths L (default: 2)"
    )
    _add_fixed_sets(group)
    parser.add_argument("--plot", metavar="FILE", help="draw both bounds as PDF, SVG or PNG")
    parser.add_argument(
        "--against", choices=["eps", "depth"], help="the plot's axis (default: the longer list)"
    )


def _entropy(args: Namespace) -> None:
    from varspace import theory

    options.check_outputs(plot=args.plot)
    sides = args.box or [[-1.0, 1.0]]
    if any(len(side) != 2 for side in sides):
        raise InputError("--box takes two numbers, as in --box -1,1; repeat it for each input")
    if args.against and args.plot is None:
        raise InputError("--against chooses the axis of a plot; add --plot FILE, or leave it out")
    box: Any = tuple(zip(*sides, strict=True) if len(sides) > 1 else sides[0])
    results = [
        theory.domain_entropy(
            eps,
            options.activation(args),
            int(depth) if depth.is_integer() else depth,
            box,
            args.d,
            args.ord,
            weights=Ball(args.weights, args.radius),
            bias=args.bias,
        )
        for depth in args.depth
        for eps in args.eps
    ]
    names = ("eps", "depth", "lower", "upper", "lower_bounds", "upper_bounds")
    document = _named(results[0], "ord", "d", "box") | {"activation": str(results[0].activation)}
    _show(args, document | {"bounds": [_named(result, *names) for result in results]}, *results)
    if args.plot is not None:
        from varspace import plots

        against = args.against or ("depth" if len(args.depth) > len(args.eps) else "eps")
        plots.save(plots.entropy(results, against=against), args.plot)


def _residual_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("blocks h + B·ReLU(A·h), bounded in advance").add_argument
    for name, meaning in _RESIDUAL_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        add(flag, type=options.number_list, required=True, metavar="LIST", help=meaning)
    add("--blocks", type=int, metavar="L", help="the number of blocks (default: the longest list)")
    add("--width", type=int, required=True, metavar="M", help="A and B are M×M")
    add("--output-norm", type=float, required=True, metavar="C", help="a bound on ‖w‖₂")
    add("--input-radius", type=float, required=True, metavar="R", help="a bound on ‖x‖₂")
    add = parser.add_argument_group("sample and loss").add_argument
    add("--n", type=float, required=True, help="the number of samples")
    add("--delta", type=float, required=True, help="the probability that the bound fails")
    add("--loss-lipschitz", type=float, default=1.0, metavar="K", help="of the loss (default: 1)")
    add("--tau", type=float, help="the resolution of the cover (default: the best)")


def _residual(args: Namespace) -> None:
    from varspace import theory

    lists = _named(args, *_RESIDUAL_FLAGS)
    blocks = max(map(len, lists.values())) if args.blocks is None else args.blocks
    checks.as_count(blocks, "--blocks", 1, limits.MAX_ATOMS)
    for name, values in lists.items():
        if len(values) not in (1, blocks):
            raise InputError(
                f"--{name.replace('_', '-')} has {len(values)} entries for {blocks} blocks; "
                "give one per block, or one for all"
            )
    result = theory.residual_bound(
        **{name: values * (blocks // len(values)) for name, values in lists.items()},
        **_named(args, "width", "output_norm", "input_radius", "n", "delta", "loss_lipschitz"),
        tau=args.tau,
    )
    names = ("bound", "vacuous", "hidden", "Q", "plain_product", "K", "tau")
    _show(args, _named(result, *names) | asdict(result), result)


def _labelled(args: Namespace) -> Points:
    data = options.dataset(args)
    console.note(*console.notes_on(data))
    return data


def _points(args: Namespace, d: int | None = None) -> Points:
    """The columns of --x, or else all that do not label the rows."""
    table = options.table(args)
    if d is None:
        columns = roles.find_all(table, args.x) if args.x else roles.candidates(table, [], [])
        d = max(1, len(columns))
    data = select_inputs(
        table, None, d, x=args.x, drop_missing=args.drop_missing, summary_rows=args.summary_rows
    )
    console.note(*console.notes_on(data))
    return data


def _named(source: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _show(args: Namespace, document: dict[str, Any], *results: Any) -> None:
    if args.json:
        listed = [asdict(figure) for result in results for figure in result.figures]
        console.print_json(_finite(document | {"figures": listed}))
    else:
        print(*(console.rendered(repr(result)) for result in results), sep="\n\n")


def _finite(value: Any) -> Any:
    """JSON has no infinity, so it becomes null."""
    if isinstance(value, dict):
        return {name: _finite(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
