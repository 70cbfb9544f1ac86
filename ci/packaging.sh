#!/usr/bin/env bash
# Installs gpurec in every supported way, and runs `gpurec demo` from each, outside the checkout.
# The dependencies come from the current environment, which is left as it is.
#
#   ci/packaging.sh          every way
#   ci/packaging.sh wheel    only this one
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR
export PIP_DISABLE_PIP_VERSION_CHECK=1

# A repository of the files as they are now, committed or not.
mkdir source
git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -C "$checkout" --null --ignore-failed-read -T - -cf - | tar -C source -xf -
git -C source init --quiet
git -C source add --all
git -C source -c user.name=ci -c user.email=ci@localhost commit --quiet -m "Take a snapshot"

# An environment that sees the present one's libraries, but not its gpurec.
python -m venv --without-pip venv
mkdir libraries
ln -s "$(python -c "import sysconfig; print(sysconfig.get_path('purelib'))")"/* libraries
rm -f libraries/gpurec*
echo "$scratch/libraries" >"$(echo venv/lib/*/site-packages)/libraries.pth"
install() { venv/bin/python -m pip install --quiet --no-deps --ignore-installed "$@"; }
gpurec=(venv/bin/gpurec)

# Each way sets `home`, the folder under which the package and its kernels must then be found.
way_wheel() {
    install build pyproject_hooks
    venv/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; return 1; }
    install dist/*.whl # built from the source distribution, so that is checked too
    home=venv
}

way_git() {
    install "git+file://$scratch/source"
    home=venv
}

way_offline() {
    install setuptools
    mkdir -p source/build/lib/gpurec/kernels
    touch source/build/lib/gpurec/kernels/stale.cu
    install --no-index --no-build-isolation ./source
    home=venv
}

way_editable() {
    install --editable ./source
    home=source
}

way_checkout() {
    gpurec=(env "PYTHONPATH=$scratch/source" venv/bin/python -m gpurec)
    home=source
}

[ $# -gt 0 ] || set -- wheel git offline editable checkout
for way; do
    echo "--- $way"
    "way_$way"
    kernels=$("${gpurec[@]}" info | sed -n 's/^kernels *//p')
    [[ $kernels == "$(realpath "$home")"/* ]] || { echo "The kernels came from $kernels" >&2; exit 1; }
    diff -r "$kernels" "$checkout/kernels"
    [ $home = source ] || test -f "$kernels/../py.typed"
    "${gpurec[@]}" demo --out "demo-$way"
    compgen -G "demo-$way/*.png"
    rm -rf venv/bin/gpurec venv/lib/*/site-packages/{gpurec*,__editable__*}
done
