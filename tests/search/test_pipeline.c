#include "tests/support/check.h"

#include <math.h>

#include "placer/search/loads.h"
#include "tests/search/checker.h"
#include "tests/search/exact.h"
#include "tests/search/fixtures.h"

/* The stride shares no factor with the cycle of recipes, so few graphs still vary in every way. */
enum { MOST_TASKS = 1000, STRIDE = 11, SMALL_GRAPHS = 36 };

typedef struct split {
    int device_of[MOST_TASKS];
    double max_load;
    ls_shortfall shortfall;
} split;

static double searchers_max_load(const ls_problem *problem, const int *device_of) {
    if (problem->task_count == 0) return 0;
    loomstep_error error;
    ls_pool pool = {0};
    ls_instance instance;
    ls_loads loads;
    assert_ok(ls_instance_build(&instance, problem, &pool, &error));
    assert_ok(ls_loads_init(&loads, &instance, &pool, &error));
    ls_loads_set(&loads, device_of);
    double max_load = ls_loads_score(&loads).cost;
    ls_pool_free(&pool);
    return max_load;
}

/* Searches, and holds everything that comes back against the checker. */
static split checked_split(const ls_problem *problem, bool contiguous) {
    split found;
    loomstep_error error;
    loomstep_status status =
        ls_search_pipeline(problem, contiguous, found.device_of, &found.max_load, &found.shortfall, &error);
    require(status == (found.shortfall.device < 0 ? LOOMSTEP_OK : LOOMSTEP_NO_MEMORY), "%s", error.message);
    const char *fault = assignment_fault(problem, found.device_of);
    require(!fault, "%s", fault);
    assert_true(nearly_equal(found.max_load, plain_max_load(problem, found.device_of)));
    assert_true(nearly_equal(found.max_load, searchers_max_load(problem, found.device_of)));
    ls_shortfall wanted = plain_shortfall(problem, found.device_of);
    assert_int_equal(found.shortfall.device, wanted.device);
    assert_true(nearly_equal(found.shortfall.bytes, wanted.bytes));
    return found;
}

static void a_value_is_paid_once_by_its_producer_and_once_by_each_reading_device(void **state) {
    (void)state;
    const double time[] = {1, 1, 1, 2, 2, 2, 2, 2, 2, 4, 4, 4};
    const ls_problem_edge edges[] = {{0, 1, 5, 10}, {0, 2, 5, 10}, {0, 3, 5, 10}};
    ls_problem problem = {4, 3, 3, time, .edges = edges};
    const int device_of[] = {0, 1, 1, 2};
    assert_true(searchers_max_load(&problem, device_of) == 14);
    problem.transfer_share = (double[]){1, 0, 0};
    assert_true(searchers_max_load(&problem, device_of) == 11);
    problem.link_latency = (double[]){9, 1, 3, 0, 0, 0, 0, 0, 0};
    problem.link_cost = (double[]){9, 1, 2, 0, 0, 0, 0, 0, 0};
    assert_true(searchers_max_load(&problem, device_of) == 24);
}

static void contiguous_splits_of_small_graphs_are_optimal(void **state) {
    (void)state;
    for (int index = 0; index < SMALL_GRAPHS * STRIDE; index += STRIDE) {
        ls_pool pool = {0};
        ls_problem problem = random_problem(small_recipe(6, index), &pool);
        add_shared_values(&problem, index, &pool);
        if (index % 5 < 2) add_memory(&problem, 1 + 0.2 * (index % 7), index, &pool);
        if (index % 5 % 2) add_pins_and_groups(&problem, index, &pool);
        split found = checked_split(&problem, true);
        exact_load best = exact_max_load(&problem, true);
        if (isfinite(best.overflow)) {
            require(flows_one_way(&problem, found.device_of), "graph %d flows both ways", index);
            require(found.shortfall.bytes == best.overflow, "graph %d could come nearer to fitting", index);
            require(best.overflow > 0 || nearly_equal(found.max_load, best.max_load), "graph %d is not optimal", index);
        }
        ls_pool_free(&pool);
    }
}

static void free_splits_of_small_graphs_are_near_optimal(void **state) {
    (void)state;
    double total_gap = 0;
    for (int index = 0; index < SMALL_GRAPHS * STRIDE; index += STRIDE) {
        ls_pool pool = {0};
        ls_problem problem = random_problem(small_recipe(6, index), &pool);
        add_shared_values(&problem, index, &pool);
        add_uneven_links(&problem, index, &pool);
        if (index % 5 < 2) add_memory(&problem, 1 + 0.1 * (index % 7), index, &pool);
        if (index % 5 % 2) add_pins_and_groups(&problem, index, &pool);
        split found = checked_split(&problem, false);
        exact_load best = exact_max_load(&problem, false);
        require(found.shortfall.bytes == best.overflow, "graph %d could come nearer to fitting", index);
        if (best.overflow == 0) total_gap += found.max_load / best.max_load - 1;
        ls_pool_free(&pool);
    }
    require(total_gap / SMALL_GRAPHS < 0.01, "mean gap %g", total_gap / SMALL_GRAPHS);
}

static void pins_at_both_ends_hold_a_contiguous_pipeline_on_one_device(void **state) {
    (void)state;
    const double time[] = {1, INFINITY, 10, 1, 1, INFINITY};
    const ls_problem_edge edges[] = {{0, 1, -1, 0}, {1, 2, -1, 0}};
    const ls_problem problem = {3, 2, 2, time, .edges = edges};
    assert_true(checked_split(&problem, true).max_load == 12);
    assert_true(checked_split(&problem, false).max_load == 2);
}

static void pins_that_allow_no_pipeline_are_still_met(void **state) {
    (void)state;
    const double time[] = {1, INFINITY, INFINITY, 1, 1, INFINITY};
    const ls_problem_edge edges[] = {{0, 1, -1, 0}, {1, 2, -1, 0}};
    assert_true(checked_split(&(ls_problem){3, 2, 2, time, .edges = edges}, true).max_load == 2);
}

/* Sixteen devices that all differ are too many to try in every order, and the pins run against their numbers. */
static void many_unequal_devices_follow_their_pins(void **state) {
    (void)state;
    enum { TASKS = 600, DEVICES = 16 };
    ls_pool pool = {0};
    ls_problem problem = random_problem((recipe){TASKS, DEVICES, BRAID, true, 0.1, 3}, &pool);
    double *time = (double *)problem.time, total = 0;
    for (int task = 0; task < TASKS; task++) total += time[task * DEVICES];
    for (int task = 50; task < TASKS; task += 100)
        for (int device = 0; device < DEVICES; device++)
            if (device != DEVICES - 1 - task / 50) time[task * DEVICES + device] = INFINITY;
    split found = checked_split(&problem, true);
    assert_true(flows_one_way(&problem, found.device_of));
    require(found.max_load < 1.25 * total / DEVICES, "load %g of %g", found.max_load, total);
    ls_pool_free(&pool);
}

static void large_graphs_are_balanced_within_memory(void **state) {
    (void)state;
    for (int shape = 0; shape < SHAPE_COUNT; shape += 3) {
        ls_pool pool = {0};
        ls_problem problem = random_problem((recipe){1000, 4, shape, false, 0.01, 5}, &pool);
        add_memory(&problem, 1.4, 5, &pool);
        double total = 0;
        for (int task = 0; task < problem.task_count; task++) total += problem.time[task * 4];
        split found = checked_split(&problem, true);
        assert_true(flows_one_way(&problem, found.device_of) && found.shortfall.device < 0);
        require(found.max_load < 1.05 * total / 4, "shape %d: load %g of %g", shape, found.max_load, total);
        ls_pool_free(&pool);
    }
}

/* Every device differs and transfers are dear, so the program cannot prune and must fall back on coarser cuts. */
static void a_hard_graph_still_gets_a_pipeline(void **state) {
    (void)state;
    ls_pool pool = {0};
    ls_problem problem = random_problem((recipe){300, 8, SCATTERED, true, 3, 1}, &pool);
    add_memory(&problem, 2, 1, &pool);
    split found = checked_split(&problem, true);
    assert_true(flows_one_way(&problem, found.device_of) && found.shortfall.device < 0);
    ls_pool_free(&pool);
}

static void a_fit_with_a_thousandth_to_spare_is_found(void **state) {
    (void)state;
    enum { TASKS = 24, DEVICES = 3 };
    ls_pool pool = {0};
    ls_problem problem = random_problem((recipe){TASKS, DEVICES, BRAID, false, 1, 1}, &pool);
    add_memory(&problem, 1, 1, &pool);
    double capacity[DEVICES] = {4, 4, 4};
    for (int task = 0; task < TASKS; task++) capacity[task % DEVICES] += problem.memory[task * DEVICES];
    problem.capacity = capacity;
    assert_int_equal(checked_split(&problem, false).shortfall.device, -1);
    capacity[1] -= 42;
    assert_true(checked_split(&problem, false).shortfall.bytes <= 15);
    ls_pool_free(&pool);
}

static void profiled_networks_reach_the_best_known_loads(void **state) {
    (void)state;
    for (int i = 0; i < PROFILED_NETWORK_COUNT; i++) {
        ls_pool pool = {0};
        ls_problem problem;
        if (!load_profiled_network(PROFILED_NETWORKS[i].name, &problem, &pool)) {
            ls_pool_free(&pool);
            print_message("../shared/placement/throughput is missing\n");
            skip();
            return;
        }
        split contiguous = checked_split(&problem, true);
        assert_true(flows_one_way(&problem, contiguous.device_of));
        assert_true(contiguous.shortfall.device < 0);
        /* From below too: beating the optimum would mean that loads are counted wrongly. */
        require(fabs(contiguous.max_load / PROFILED_NETWORKS[i].best_known - 1) < 0.001, "%s: %g",
                PROFILED_NETWORKS[i].name, contiguous.max_load);
        if (problem.task_count < 100) assert_true(checked_split(&problem, false).max_load < contiguous.max_load);
        ls_pool_free(&pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_paid_once_by_its_producer_and_once_by_each_reading_device),
        cmocka_unit_test(contiguous_splits_of_small_graphs_are_optimal),
        cmocka_unit_test(free_splits_of_small_graphs_are_near_optimal),
        cmocka_unit_test(pins_at_both_ends_hold_a_contiguous_pipeline_on_one_device),
        cmocka_unit_test(pins_that_allow_no_pipeline_are_still_met),
        cmocka_unit_test(many_unequal_devices_follow_their_pins),
        cmocka_unit_test(large_graphs_are_balanced_within_memory),
        cmocka_unit_test(a_hard_graph_still_gets_a_pipeline),
        cmocka_unit_test(a_fit_with_a_thousandth_to_spare_is_found),
        cmocka_unit_test(profiled_networks_reach_the_best_known_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
