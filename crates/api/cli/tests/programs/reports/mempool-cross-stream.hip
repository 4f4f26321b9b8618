// Memory from hipMallocAsync that is filled on one stream and read and freed on another keeps its
// contents until the free is reached, although the pool is being reused and trimmed meanwhile.
#include "check.h"

static void dawdle(hipStream_t, hipError_t, void*) { usleep(2000); }

int main() {
  const size_t sizes[] = {1, 3, 250, 4096, 70001}, rounds = 100, room = 70001;
  hipStream_t producer, consumer;
  hipEvent_t filled;
  OK(hipStreamCreateWithFlags(&producer, hipStreamNonBlocking));
  OK(hipStreamCreateWithFlags(&consumer, hipStreamNonBlocking));
  OK(hipEventCreateWithFlags(&filled, hipEventDisableTiming));
  unsigned char *sent = pinned<unsigned char>(rounds * room), *received = pinned<unsigned char>(rounds * room);
  std::vector<unsigned char> wanted(rounds * room, 0);
  memset(received, 0, rounds * room);

  for (size_t round = 0; round < rounds; round++) {
    const size_t size = sizes[round % 5], at = round * room;
    for (size_t i = 0; i < size; i++) wanted[at + i] = sent[at + i] = 1 + (i + round * 13) % 250;
    void *buffer = nullptr, *rival = nullptr;
    OK(hipMallocAsync(&buffer, size, producer));
    OK(hipMemcpyAsync(buffer, sent + at, size, hipMemcpyHostToDevice, producer));
    OK(hipEventRecord(filled, producer));
    OK(hipStreamWaitEvent(consumer, filled, 0));
    OK(hipStreamAddCallback(consumer, dawdle, nullptr, 0));
    OK(hipMemcpyAsync(received + at, buffer, size, hipMemcpyDeviceToHost, consumer));
    OK(hipFreeAsync(buffer, consumer));

    // Would wipe the buffer if the pool handed it out again before the consumer got to it.
    OK(hipMallocAsync(&rival, size, producer));
    OK(hipMemsetAsync(rival, 0xFF, size, producer));
    OK(hipFreeAsync(rival, producer));
    OK(hipStreamSynchronize(producer));  // the default pool may release memory here
  }
  OK(hipStreamSynchronize(consumer));
  same("bytes read by the consumer", received, wanted);
  return pass("%zu pool buffers crossed streams intact", rounds);
}
