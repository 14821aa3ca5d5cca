/* A stand-in for CUDA, cuBLAS and NCCL that offers several GPUs and runs their kernels on the host.
 *
 * Streams only queue their work. It runs when something waits for it, or by chance before, so a missing wait gives
 * wrong numbers. Fresh memory holds NaNs, and the host crashes if it follows a device pointer. A stream, event, handle
 * or pointer used on the wrong device is refused and noted as a misuse, even where real hardware might forgive it.
 * A process that ends with a misuse or a leak that no test has taken prints it and exits with status 70.
 *
 * The machine is described by words, given here or in $LOOMSTEP_FAKE_CUDA. With none there is no driver.
 *
 *   gpus=N               a driver and N cards, each with capability 9.0, 132 multiprocessors and 4 GiB free
 *   capability=CARD:N    86 for 8.6
 *   processors=CARD:N
 *   free=CARD:MIB
 *   driver=N             its version; 13000 is 13.0
 *   no_peer=CARD:CARD    the pair has no peer access
 *   corrupt=FROM:TO      once peer access is on, each copy in this direction has a bit flipped; so has a sum in NCCL
 *   no_nccl=CARD:1       it fails to join, and the other members wait for it until the next reset
 *   seed=N               of the order in which streams run; with 0 nothing runs until it is waited for
 *   refuse=N             the Nth allocation from now, of memory or of any handle, fails
 *   crash=CARD:N         its Nth kernel from now faults, and every later call on the card fails
 *   stall=CARD:N         its Nth kernel from now never ends
 *   arithmetic=0         kernels are checked but not run, which keeps calibration short
 */
#ifndef LS_TESTS_FAKE_CUDA_H
#define LS_TESTS_FAKE_CUDA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Forgets the old machine and all that was made on it. */
void fake_cuda_reset(const char *words);
/* Changes the machine while it is in use. */
void fake_cuda_set(const char *words);

/* A line for each, or "". The text lasts until the thread's next call of either; misuses are then forgotten. */
const char *fake_cuda_take_misuses(void);
const char *fake_cuda_leaks(void);

/* Counted since the last reset. */
typedef struct fake_cuda_counts {
    int64_t kernels, allocations, synchronizations;
    int64_t peer_copies[8]; /* by the card they go to */
} fake_cuda_counts;

fake_cuda_counts fake_cuda_count(int card);

#ifdef __cplusplus
}
#endif
#endif
