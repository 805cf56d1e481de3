#!/usr/bin/env bash
# A parallel job that outlasts its time limit:  sbatch --ntasks=N slurm-group.sh FOLDER PROGRAM [ARG...]
#
# Each task runs PROGRAM under TwinVM. Shortly before the limit, or on `scancel --batch --signal=USR1`,
# the tasks are saved as a group and the job is requeued. It then goes on from that checkpoint, on any
# nodes. FOLDER is this job's alone, and every node must see it. A task's output goes to FOLDER/N.out.
#
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

folder=$(realpath -m "$1")
shift
export TWINVM=${TWINVM:-twinvm}
mkdir -p "$folder"
rm -f "$folder"/*.socket

# The first task's mark is what makes a group checkpoint exist.
if ! compgen -G "$folder/0/*.group" >/dev/null; then
  for ((task = 0; task < SLURM_NTASKS; task++)); do rm -rf "${folder:?}/$task" "$folder/$task.out"; done
  resumes=false
else
  resumes=true
fi

# A socket works only on the node where it is made, so each task says where its own is.
# shellcheck disable=SC2016
srun --kill-on-bad-exit bash -c '
  saves=$1/$SLURM_PROCID resumes=$2 socket=$(mktemp -d)/qmp
  shift 2
  echo "$SLURMD_NODENAME:$socket" >"$saves.socket"
  exec </dev/null >>"$saves.out"
  if $resumes; then exec "$TWINVM" resume --qmp "$socket" "$saves"; fi
  exec "$TWINVM" exec --qmp "$socket" --checkpoint-dir "$saves" -- "$@"
' task "$folder" "$resumes" "$@" &
tasks=$!

save_and_requeue() {
  local sockets
  mapfile -t sockets < <(cat "$folder"/*.socket)
  ((${#sockets[@]} == SLURM_NTASKS)) &&
    "$TWINVM" group checkpoint --via 'srun --overlap --nodes=1 --ntasks=1 --unbuffered --nodelist' "${sockets[@]}" &&
    scontrol requeue "$SLURM_JOB_ID"
}
trap 'save_and_requeue || echo "The job could not be saved, and runs on." >&2' USR1

# A signal ends the wait, but not the tasks.
while true; do
  status=0
  wait $tasks || status=$?
  ((status == 128 + $(kill -l USR1))) || exit $status
done
