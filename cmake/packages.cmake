# ferry_find_or_install(package version conda_spec): the system's package; else conda-forge's, where a conda client is on
# PATH. It sets <package>_FOUND.
macro(ferry_find_or_install package version conda_spec)
  string(REGEX MATCH "^[^=]+" conda_name "${conda_spec}")
  set(conda_prefix "${PROJECT_BINARY_DIR}/${conda_name}")
  find_package(${package} ${version} QUIET HINTS "${conda_prefix}")
  find_program(FERRY_CONDA_CLIENT NAMES micromamba mamba conda)
  if(NOT ${package}_FOUND AND FERRY_CONDA_CLIENT)
    message(STATUS "Installing ${package} from conda-forge")
    execute_process(COMMAND "${FERRY_CONDA_CLIENT}" create --yes --quiet --prefix "${conda_prefix}" --override-channels
                            --channel conda-forge ${conda_spec})
    find_package(${package} ${version} QUIET HINTS "${conda_prefix}")
  endif()
endmacro()
