#!/usr/bin/env bash
# A linker launcher for a simulated program. It puts twins in the place of the project's CUDA libraries, leaves out the
# real runtime, and refuses what would need a real GPU. Its arguments are the linker's whole command.
set -eo pipefail

refuse() {
  echo "ferry-sim: error: the simulated node cannot run $1, $2" >&2
  exit 1
}

words=() folders=() originals=() twins=()
for word; do
  case $word in
    @*) mapfile -d '' -O "${#words[@]}" words < <(xargs printf '%s\0' <"${word#@}") ;;
    -DFERRY_SIM_TWINS=*)
      while IFS= read -r taken && IFS= read -r given; do
        originals+=("$taken")
        twins+=("$given")
      done <"${word#*=}"
      ;;
    *) words+=("$word") ;;
  esac
done
for word in "${words[@]}"; do
  if [[ $word == -L* ]]; then folders+=("${word#-L}"); fi
  if [[ $previous == -o ]]; then output=$word; fi
  previous=$word
done

# Leaves in `files` what stands for one word of the command.
replace() {
  local i original
  for i in "${!originals[@]}"; do
    IFS=$'\t' read -ra files <<<"${originals[i]}"
    for original in "${files[@]}"; do
      if [[ $1 -ef $original ]]; then
        IFS=$'\t' read -ra files <<<"${twins[i]}"
        return
      fi
    done
  done
  files=("$1")
}

check_for_kernels() {
  if grep -qaF -e .nv_fatbin -e __nv_relfatbin "$1" && [[ $(readelf -SW "$1") =~ nv_(rel)?fatbin ]]; then
    refuse "$1" "whose kernels nvcc has built: make its sources a target of this project"
  fi
}

check_file() {
  local needed
  check_for_kernels "$1"
  # An MPI may have a runtime of its own, and does without a driver.
  if [[ ${1##*/} != *.so* || $1 == */libmpi* ]]; then return; fi
  if grep -qaF -e libcudart.so. -e 'for CUDA runtime version' "$1"; then
    refuse "$1" "which has a CUDA runtime of its own: make its sources a target of this project"
  fi
  while IFS= read -r needed; do
    check_for_kernels "$needed"
  done < <(ldd "$1" 2>/dev/null | sed -n 's|.* => \(/.*\) (0x.*|\1|p')
}

for_real_gpus='cublas(Lt)?|cudnn|cufftw?|cufile|curand|cusolver(Mg)?|cusparse(Lt)?|cutensor|nccl|npp[cis][a-z]*'
for_real_gpus+='|nvshmem(_host|_device)?'

# Fails for a part of the real runtime, which is left out.
keeps_library() {
  local name=${1##*/} folder file
  name=${name#-l}
  name=${name#lib}
  if [[ ${name%%.*} =~ ^(cuda|cudart|cudart_static|cudadevrt|culibos)$ ]]; then return 1; fi
  if [[ ${name%%.*} =~ ^($for_real_gpus)(_static.*)?$ ]]; then
    refuse "${name%%.*}" "which is a library for real GPUs: leave it out where FERRY_SIMULATED is defined"
  fi
  if [[ -f $1 ]]; then check_file "$1"; fi
  for folder in "${folders[@]}"; do
    for file in "$folder/lib$name".{so,a}; do
      if [[ $1 == -l* && -f $file ]]; then check_file "$file"; fi
    done
  done
}

# Of an inline function the linker keeps the first copy, and only that of a .cu file knows about __CUDA_ARCH__.
start=() cuda_objects=() rest=() runtime=()
declare -A seen
for word in "${words[@]}"; do
  replace "$word"
  for file in "${files[@]}"; do
    if [[ $file == *.o ]]; then
      if [[ ${seen[$file]} ]]; then continue; fi
      seen[$file]=yes
    fi
    case $file in
      */ferry_simulated/*.cu.cpp.o)
        cuda_objects+=("$file")
        continue
        ;;
      "$output" | *.cpp.o | *.c.o | *_ferry_sim.a | *_ferry_sim_races.a | -Wl,*) ;;
      *libferry_simulated_runtime*.a | *libferry_race_checker*.a) runtime+=("$file") ;;
      -l* | *.o | *.a | *.so | *.so.*) keeps_library "$file" || continue ;;
    esac
    if [[ ${#seen[@]} == 0 ]]; then start+=("$file"); else rest+=("$file"); fi
  done
done

# The simulated runtime comes once more, for the libraries that expected the real one after them.
exec "${start[@]}" "${cuda_objects[@]}" "${rest[@]}" "${runtime[@]}"
