# Sourced from the top of the checkout: installs what the tests need, and puts .venv first on the PATH.

# DICOM validators, a receiver, a PACS and a converter, a browser and PDF tools for the reports, git and CMake for the
# install tests, and what Slicer's renderer and Qt load.
packages="dicom3tools dcmtk orthanc dcm2niix chromium poppler-utils git cmake libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libxkbcommon0
    libdbus-1-3 libfontconfig1 libglib2.0-0 fonts-dejavu-core"

install_system_packages() {
    command -v apt-get >/dev/null || return 0
    # A package may be here under a newer name, so ask for what the installed ones provide too.
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed' | tr ' ,' '\n\n')
    missing=""
    for package in $packages; do
        echo "$present" | grep -qxF "$package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing with apt:$missing" >&2
    as_root=""
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq &&
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null || return
    # The tests start a PACS of their own. Debian's service would stay open to the network.
    case $missing in *orthanc*) $as_root systemctl disable --now orthanc 2>/dev/null || true ;; esac
}

install_system_packages || echo "apt could not install them all. Tests that need one will fail or be skipped." >&2

[ -d .venv ] || "${PYTHON:-python$(cat .python-version)}" -m venv .venv
PATH="$PWD/.venv/bin:$PWD/.venv/Scripts:$PATH"
if ! cmp -s pyproject.toml .venv/installed.toml; then
    echo "Installing the project and its test tools into .venv" >&2
    python -m pip install --quiet --disable-pip-version-check --editable ".[test]"
    # Slicer's core has the Python of Slicer, which uv finds or fetches.
    PYENV_VERSION=3.12 uv venv --quiet --allow-existing --seed --python 3.12 .venv/slicer
    uv pip install --quiet --compile-bytecode --python .venv/slicer --editable ".[slicer-host]"
    cp pyproject.toml .venv/installed.toml
fi
