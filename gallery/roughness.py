"""Chen et al., Fig. 12, held out: roughness from photographs, versus plain image statistics."""

import gpurec
from gallery.common import parse_arguments, save_figure
from gpurec.plotting.regression import compute_axis_limits, draw_predictions
from gpurec.plotting.style import BLUE, GREEN, ORANGE, create_figure

options = parse_arguments(__doc__, directory="roughness")
labels = gpurec.read_table(options.directory / "labels.csv")[:: 5 if options.small else 1]
images = gpurec.open_images(options.directory / name for name in labels["file"])
size = 32 if options.small else 100
table = gpurec.network_features(
    images, crop=480, resize=size, grey=True, sources=64, statistics=True
)

statistics = table.filter(regex="^image_")
network = table.drop(columns=[*statistics, *table.filter(regex="_error$")])
feature_sets = {
    "Network measures": network,
    "Plain image statistics": statistics,
    "Both": network.join(statistics),
}
roughness = labels["Ra"].set_axis(table.index)
models = {
    name: gpurec.regress(features, roughness, log=True) for name, features in feature_sets.items()
}

figure = create_figure(11.5, 4.2)
limits = compute_axis_limits(*(model.predictions.to_numpy() for model in models.values()))
for ax, (name, model), colour in zip(
    figure.subplots(1, 3), models.items(), (BLUE, ORANGE, GREEN), strict=True
):
    rows = model.predictions
    draw_predictions(ax, rows["actual"], rows["held_out"], model.target, limits, colour)
    ax.set_title(f"{name}\ncross-validated R² = {model.cv_r2:.2f}")
    print(f"{name}: {model.cv_r2:.3f} ± {model.cv_spread:.3f}")
save_figure(figure, options)
