from datadownload_services.runtime.work.capacity import Capacity


def test_places_close_quickly_without_cpu_and_open_one_at_a_time():
    capacity, sizes = Capacity(32), []
    capacity.add(-10)

    for short_of_cpu in (False, True, True, True, True, False, False):
        capacity.adjust(short_of_cpu=short_of_cpu)
        sizes.append(capacity.size)

    assert sizes == [32, 16, 8, 6, 6, 7, 8]
    assert (capacity.free, capacity.held_back) == (-2, 24)


def test_a_small_worker_keeps_all_its_places():
    capacity = Capacity(2)

    capacity.adjust(short_of_cpu=True)

    assert (capacity.free, capacity.held_back) == (2, 0)
